BEGIN TRANSACTION;
CREATE TABLE accepted_selections (
    number INTEGER PRIMARY KEY,
    query TEXT NOT NULL UNIQUE,
    requester TEXT NOT NULL,
    worker TEXT NOT NULL,
    kept_until INTEGER NOT NULL,
    request TEXT NOT NULL,
    selection TEXT NOT NULL
) STRICT;
CREATE TABLE blobs (
    role TEXT NOT NULL,
    query TEXT NOT NULL,
    hash BLOB NOT NULL,
    size INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (role, hash, query)
) STRICT;
CREATE TABLE calls (key TEXT PRIMARY KEY, request BLOB NOT NULL, decision TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE charges (query TEXT PRIMARY KEY, budget TEXT NOT NULL, sats INTEGER NOT NULL, is_final INTEGER NOT NULL)
    STRICT, WITHOUT ROWID;
CREATE TABLE connections (
    query TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- The host's registrable domain, by which fetches are limited.
    site TEXT NOT NULL,
    host TEXT NOT NULL,
    port INTEGER NOT NULL
) STRICT;
CREATE TABLE counters (oracle_run INTEGER NOT NULL, changes INTEGER NOT NULL) STRICT;
INSERT INTO "counters" VALUES(0,0);
CREATE TABLE findings (
    query TEXT NOT NULL,
    -- One of the Oracles that approved these photos.
    oracle TEXT NOT NULL,
    checked_at INTEGER NOT NULL,
    finding TEXT NOT NULL,
    PRIMARY KEY (query, oracle)
) STRICT;
CREATE TABLE marks (
    role TEXT NOT NULL,
    query TEXT NOT NULL,
    worker TEXT NOT NULL,
    conduct TEXT NOT NULL,
    PRIMARY KEY (role, query, worker)
) STRICT, WITHOUT ROWID;
CREATE TABLE published (kind INTEGER PRIMARY KEY, dated INTEGER NOT NULL) STRICT;
CREATE TABLE queries (
    role TEXT NOT NULL,
    id TEXT NOT NULL,
    standing TEXT NOT NULL,
    awaits_events INTEGER NOT NULL,
    has_effects INTEGER NOT NULL,
    wake_at INTEGER,
    stored_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    state TEXT NOT NULL, change INTEGER NOT NULL DEFAULT 0, version INTEGER NOT NULL DEFAULT 1,
    UNIQUE (role, id)
) STRICT;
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
CREATE TABLE requester_keys (week INTEGER PRIMARY KEY, used INTEGER NOT NULL) STRICT;
CREATE TABLE survey_batches (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    survey TEXT NOT NULL,
    work TEXT,
    query TEXT,
    to_worker INTEGER,
    to_oracles INTEGER,
    to_mint INTEGER
) STRICT;
CREATE TABLE survey_files (path TEXT PRIMARY KEY, survey TEXT NOT NULL, bytes INTEGER, whole_rounds INTEGER)
    STRICT, WITHOUT ROWID;
CREATE TABLE survey_lists (
    survey TEXT NOT NULL,
    number INTEGER NOT NULL,
    line INTEGER NOT NULL,
    page INTEGER NOT NULL,
    url TEXT NOT NULL,
    cells TEXT NOT NULL,
    PRIMARY KEY (survey, number)
) STRICT, WITHOUT ROWID;
CREATE TABLE survey_pages (
    survey TEXT NOT NULL,
    round INTEGER NOT NULL,
    page INTEGER NOT NULL,
    place INTEGER NOT NULL,
    query TEXT,
    position INTEGER,
    sats INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (survey, round, page, place)
) STRICT, WITHOUT ROWID;
CREATE TABLE survey_tallies (
    survey TEXT NOT NULL,
    round INTEGER NOT NULL,
    code TEXT NOT NULL,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    PRIMARY KEY (survey, round, code)
) STRICT, WITHOUT ROWID;
CREATE TABLE surveys (
    id TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    fingerprint BLOB,
    plan TEXT NOT NULL,
    standing TEXT NOT NULL,
    reason TEXT,
    round INTEGER NOT NULL,
    round_began_at INTEGER NOT NULL,
    next_round_at INTEGER
) STRICT;
CREATE TABLE taken (role TEXT NOT NULL, query TEXT NOT NULL, event BLOB NOT NULL, PRIMARY KEY (role, query, event))
    STRICT, WITHOUT ROWID;
CREATE TABLE timeline (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    role TEXT NOT NULL,
    query TEXT NOT NULL,
    at INTEGER NOT NULL,
    stage TEXT NOT NULL,
    text TEXT NOT NULL
, status TEXT) STRICT;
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
CREATE INDEX queries_by_standing ON queries (role, standing, expires_at);
CREATE INDEX queries_awaiting ON queries (role, stored_at) WHERE awaits_events;
CREATE INDEX queries_with_effects ON queries (role) WHERE has_effects;
CREATE INDEX queries_by_alarm ON queries (role, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX blobs_by_query ON blobs (role, query, size);
CREATE INDEX queries_by_change ON queries (role, change);
CREATE INDEX timeline_by_query ON timeline (query, role);
CREATE INDEX charges_by_budget ON charges (budget, is_final);
CREATE INDEX work_log_by_time ON work_log (at, paid);
CREATE INDEX connections_by_query ON connections (query);
CREATE INDEX connections_by_site ON connections (site, at);
CREATE INDEX records_by_change ON records (role, change);
CREATE INDEX records_by_deliveries ON records (role, delivered);
CREATE INDEX accepted_selections_by_requester ON accepted_selections (requester);
CREATE INDEX accepted_selections_by_worker ON accepted_selections (worker);
CREATE INDEX accepted_selections_by_end ON accepted_selections (kept_until);
CREATE INDEX survey_batches_by_survey ON survey_batches (survey);
CREATE INDEX survey_batches_unfinished ON survey_batches (survey) WHERE work IS NOT NULL;
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 6;
