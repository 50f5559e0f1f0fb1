-- One row for each role that this home plays in a query. The other columns are derived from the state.
CREATE TABLE queries (
    role TEXT NOT NULL,
    id TEXT NOT NULL,
    standing TEXT NOT NULL,
    awaits_events INTEGER NOT NULL,
    has_effects INTEGER NOT NULL,
    wake_at INTEGER,
    stored_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    state TEXT NOT NULL,
    UNIQUE (role, id)
) STRICT;
CREATE INDEX queries_by_standing ON queries (role, standing, expires_at);
CREATE INDEX queries_awaiting ON queries (role, stored_at) WHERE awaits_events;
CREATE INDEX queries_with_effects ON queries (role) WHERE has_effects;
CREATE INDEX queries_by_alarm ON queries (role, wake_at) WHERE wake_at IS NOT NULL;

-- The ciphertexts of results' attachments, by SHA-256.
CREATE TABLE blobs (
    role TEXT NOT NULL,
    query TEXT NOT NULL,
    hash BLOB NOT NULL,
    size INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (role, hash, query)
) STRICT;
CREATE INDEX blobs_by_query ON blobs (role, query, size);
