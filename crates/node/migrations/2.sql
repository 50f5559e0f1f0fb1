-- One row. `oracle_run` is drawn anew whenever the Oracle starts: FROST nonces of any other run are void.
CREATE TABLE counters (oracle_run INTEGER NOT NULL, changes INTEGER NOT NULL) STRICT;
INSERT INTO counters VALUES (0, 0);

-- `counters.changes` when it was last stored, so that a process can read just what others have changed.
ALTER TABLE queries ADD change INTEGER NOT NULL DEFAULT 0;
CREATE INDEX queries_by_change ON queries (role, change);

-- The events that have changed a query. Relays send them all again after a restart.
CREATE TABLE taken (role TEXT NOT NULL, query TEXT NOT NULL, event BLOB NOT NULL, PRIMARY KEY (role, query, event))
    STRICT, WITHOUT ROWID;

-- Each status that a query has had.
CREATE TABLE timeline (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    role TEXT NOT NULL,
    query TEXT NOT NULL,
    at INTEGER NOT NULL,
    stage TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX timeline_by_query ON timeline (query, role);

-- What a call with an idempotency key asked for, as a hash, and what was decided for it.
CREATE TABLE calls (key TEXT PRIMARY KEY, request BLOB NOT NULL, decision TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- What each bounty takes from a budget: at first the most that it can cost, and later what it did.
CREATE TABLE charges (query TEXT PRIMARY KEY, budget TEXT NOT NULL, sats INTEGER NOT NULL, is_final INTEGER NOT NULL)
    STRICT, WITHOUT ROWID;
CREATE INDEX charges_by_budget ON charges (budget, is_final);
