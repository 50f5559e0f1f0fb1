-- Each page that this home has begun to fetch as a Worker. The rows are small, so that totals need read no role state.
CREATE TABLE work_log (
    query TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    method TEXT NOT NULL,
    url TEXT NOT NULL,
    price INTEGER NOT NULL,
    stage TEXT NOT NULL,
    reason TEXT,
    paid INTEGER NOT NULL
) STRICT;
CREATE INDEX work_log_by_time ON work_log (at, paid);

-- Each connection that carried bytes to a site for one of those pages. Earlier schemas kept none.
CREATE TABLE connections (
    query TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- The host's registrable domain, by which fetches are limited.
    site TEXT NOT NULL,
    host TEXT NOT NULL,
    port INTEGER NOT NULL
) STRICT;
CREATE INDEX connections_by_query ON connections (query);
CREATE INDEX connections_by_site ON connections (site, at);

-- The pages of earlier schemas. A damaged state gives a null where none may be, and so is ignored.
WITH states AS (
    SELECT rowid AS number, id, stored_at, iif(json_valid(state), state, '{}') AS state
    FROM queries WHERE role = 'worker'
), pages AS MATERIALIZED (
    SELECT number, id, stored_at,
        state -> '$.machine.request.body.terms.tlsn_requirements' AS web,
        state ->> '$.machine.quote.body.amount' AS price,
        state ->> '$.machine.phase.hired.sealed.selection.target_url' AS private_url,
        state ->> '$.machine.phase.hired.sealed.selection.private_terms.method' AS private_method,
        state ->> '$.machine.phase.hired.stage.paid' AS paid,
        state ->> '$.machine.phase.hired.stage.unpaid' AS reason,
        (SELECT key FROM json_each(state, '$.machine.phase.hired.stage')) AS stage
    FROM states WHERE state ->> '$.machine.phase.hired.for_the_rest' = 'over'
)
INSERT OR IGNORE INTO work_log
    SELECT id,
        coalesce((SELECT min(at) FROM timeline WHERE query = id AND role = 'worker' AND stage = 'working'), stored_at),
        coalesce(private_method, web ->> 'method', 'GET'),
        coalesce(private_url, web ->> 'target_url'),
        CAST(price AS INTEGER),
        coalesce(stage, 'working'),
        reason,
        CAST(coalesce(paid, 0) AS INTEGER)
    FROM pages WHERE stage IS NOT 'unfunded' ORDER BY number;

-- What each bounty has shown of a Worker, so that it counts once however often the state is stored.
CREATE TABLE marks (
    role TEXT NOT NULL,
    query TEXT NOT NULL,
    worker TEXT NOT NULL,
    conduct TEXT NOT NULL,
    PRIMARY KEY (role, query, worker)
) STRICT, WITHOUT ROWID;

-- The totals of those marks, which stay when their bounties are deleted.
CREATE TABLE records (
    role TEXT NOT NULL,
    worker TEXT NOT NULL,
    delivered INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    last TEXT NOT NULL,
    last_at INTEGER NOT NULL,
    -- `counters.changes` when it was last stored.
    change INTEGER NOT NULL,
    PRIMARY KEY (role, worker)
) STRICT, WITHOUT ROWID;
CREATE INDEX records_by_change ON records (role, change);
CREATE INDEX records_by_deliveries ON records (role, delivered);

-- The date of the last addressable event of each kind, so that the next is dated later.
CREATE TABLE published (kind INTEGER PRIMARY KEY, dated INTEGER NOT NULL) STRICT;

-- How many of each week's Requester keys have been used. The keys themselves come from the seed.
CREATE TABLE requester_keys (week INTEGER PRIMARY KEY, used INTEGER NOT NULL) STRICT;

-- The last selection that this Oracle has accepted in each bounty, for a party that has lost its home.
CREATE TABLE accepted_selections (
    number INTEGER PRIMARY KEY,
    query TEXT NOT NULL UNIQUE,
    requester TEXT NOT NULL,
    worker TEXT NOT NULL,
    kept_until INTEGER NOT NULL,
    request TEXT NOT NULL,
    selection TEXT NOT NULL
) STRICT;
CREATE INDEX accepted_selections_by_requester ON accepted_selections (requester);
CREATE INDEX accepted_selections_by_worker ON accepted_selections (worker);
CREATE INDEX accepted_selections_by_end ON accepted_selections (kept_until);
