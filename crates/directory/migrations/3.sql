-- A mint's name in the forms in which it is compared and searched, and when it was first seen with that name. The time
-- is 0 for a name from before such times were kept.
ALTER TABLE mints ADD name_key TEXT;
ALTER TABLE mints ADD search_name TEXT;
ALTER TABLE mints ADD named_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX mints_by_name ON mints (name_key, named_at, id) WHERE name_key IS NOT NULL;

-- The first names that each mint has had. Strangers can rename a mint that gives no name itself, and must not be able
-- to make it look new that way.
CREATE TABLE names (
    mint INTEGER NOT NULL,
    key TEXT NOT NULL,
    seen_at INTEGER NOT NULL,
    PRIMARY KEY (mint, key)
) STRICT, WITHOUT ROWID;
