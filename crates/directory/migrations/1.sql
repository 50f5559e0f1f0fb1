-- The newest event of each address. A deleted one stays, with live = 0, so that an older one cannot take its place.
CREATE TABLE events (
    row INTEGER PRIMARY KEY,
    author BLOB NOT NULL,
    kind INTEGER NOT NULL,
    d TEXT NOT NULL,
    id BLOB NOT NULL,
    created_at INTEGER NOT NULL,
    live INTEGER NOT NULL,
    -- What Layer A made of it, as JSON.
    body TEXT NOT NULL,
    UNIQUE (author, kind, d)
) STRICT;
CREATE INDEX cashu_announcements_by_d ON events (d) WHERE kind = 38172;

-- The target is an event's id in hex, or `<kind>:<d>`.
CREATE TABLE deletions (
    author BLOB NOT NULL,
    target TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (author, target)
) STRICT, WITHOUT ROWID;

-- One row for each mint that a live event names, with running totals, so that a list reads no events.
CREATE TABLE mints (
    row INTEGER PRIMARY KEY,
    -- A URL, or a federation's id.
    id TEXT NOT NULL UNIQUE,
    listers INTEGER NOT NULL DEFAULT 0,
    reviews INTEGER NOT NULL DEFAULT 0,
    ratings INTEGER NOT NULL DEFAULT 0,
    stars INTEGER NOT NULL DEFAULT 0,
    rank REAL NOT NULL,
    announced_name TEXT,
    network TEXT,
    -- Layer B. The info is the last that was served, and outlives later failures.
    due_at INTEGER,
    checked_at INTEGER,
    failures INTEGER NOT NULL DEFAULT 0,
    failing_since INTEGER,
    problem TEXT,
    info TEXT,
    info_at INTEGER
) STRICT;
CREATE INDEX mints_by_rank ON mints (rank DESC, reviews DESC, id);
CREATE INDEX mints_by_due ON mints (due_at) WHERE due_at IS NOT NULL;

-- Which live event names which mint. The first row of an author is its voice: the newest, then the lowest id.
CREATE TABLE mentions (
    mint INTEGER NOT NULL,
    is_review INTEGER NOT NULL,
    author BLOB NOT NULL,
    created_at INTEGER NOT NULL,
    id BLOB NOT NULL,
    event INTEGER NOT NULL,
    rating INTEGER,
    PRIMARY KEY (mint, is_review, author, created_at DESC, id)
) STRICT, WITHOUT ROWID;

-- Live reviews that name no URL, and the mint that their `d` points to while it points to just one.
CREATE TABLE reviews_by_d (
    d TEXT NOT NULL,
    event INTEGER NOT NULL,
    mint TEXT,
    PRIMARY KEY (d, event)
) STRICT, WITHOUT ROWID;

CREATE TABLE probes (
    mint INTEGER NOT NULL,
    at INTEGER NOT NULL,
    -- NULL for a failure.
    latency_ms INTEGER,
    PRIMARY KEY (mint, at)
) STRICT, WITHOUT ROWID;

CREATE TABLE relays (url TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT;
