-- How a mint's path has been used lately, so that all processes of a home keep to its rate limit. Times are in
-- milliseconds.
CREATE TABLE paths (
    mint TEXT NOT NULL,
    path TEXT NOT NULL,
    silent_until INTEGER NOT NULL DEFAULT 0,
    -- Since the last pause that was long enough for the mint to forget them.
    polls INTEGER NOT NULL DEFAULT 0,
    polled_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (mint, path)
) STRICT, WITHOUT ROWID;

-- The home's other files that hold money or keys. One that is listed here and is missing has been lost.
CREATE TABLE companions (file TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO companions
    SELECT 'bounties.db' FROM operations WHERE kind IN ('lock', 'redeem', 'fee', 'refund') LIMIT 1;

-- Schema 1 did not store which software a mint runs, so each is asked again.
UPDATE mints SET profile = json_set(profile, '$.fetched_at', 0) WHERE json_valid(profile);

-- Escrows share swaps, and a refund that was refused is tried again with the witness that its mint takes.
UPDATE operations SET details = json_remove(details, '$.alone', '$.retry_at')
    WHERE kind IN ('redeem', 'refund') AND state IN ('deferred', 'executing') AND json_valid(details);
UPDATE operations SET deferred_reason = 'queued', cause = NULL
    WHERE kind = 'refund' AND state = 'deferred' AND deferred_reason = 'refused';

-- A lock protects only proofs that the mint is known to have signed.
UPDATE operations SET details = json_set(details, '$.is_unproven', json('true'))
    WHERE kind = 'receive' AND json_valid(details) AND id IN (
        SELECT operation FROM incoming WHERE queued IS NOT NULL AND json_valid(queued) AND NOT queued ->> 'is_genuine'
    );
