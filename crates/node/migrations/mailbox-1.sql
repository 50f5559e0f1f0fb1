-- AUTOINCREMENT, as a number that came back would be behind a reader's cursor.
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    is_reserved INTEGER NOT NULL,
    arrived_at INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    json TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_lane ON events (is_reserved, number, arrived_at, weight);

-- What an event is found by: its id, author, kind, and `e` and `p` tags.
CREATE TABLE keys (
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (key, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX keys_by_event ON keys (number);
