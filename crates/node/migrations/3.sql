-- What this home found when it checked a bounty's approved photos, which a later clock or trust list must not undo.
CREATE TABLE findings (
    query TEXT NOT NULL,
    -- One of the Oracles that approved these photos.
    oracle TEXT NOT NULL,
    checked_at INTEGER NOT NULL,
    finding TEXT NOT NULL,
    PRIMARY KEY (query, oracle)
) STRICT;

-- A Requester's query that is paid for and answered has a standing of its own, so that few calls have to read it.
UPDATE queries SET standing = 'approved'
    WHERE role = 'requester' AND standing = 'funded' AND NOT awaits_events AND NOT has_effects
        AND id IN (SELECT query FROM timeline WHERE role = 'requester' AND stage = 'approved');

-- Settled queries are woken once, which makes them drop their ciphertexts and spent tokens.
UPDATE queries SET wake_at = 0 WHERE role IN ('requester', 'worker') AND standing = 'done' AND wake_at IS NULL;
