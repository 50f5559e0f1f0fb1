-- Each key that has an event or a deletion here, in the order in which they were first seen. When the directory is
-- full, the last ones give way.
CREATE TABLE signers (
    row INTEGER PRIMARY KEY,
    author BLOB NOT NULL UNIQUE,
    -- A viewer, a key that one follows, or this home's own. It never gives way.
    is_known INTEGER NOT NULL DEFAULT 0
) STRICT;

INSERT INTO signers (author) SELECT author FROM events GROUP BY author ORDER BY min(row);
INSERT OR IGNORE INTO signers (author) SELECT author FROM deletions;
