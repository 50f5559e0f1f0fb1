-- The URLs that mints have left. Tokens and open bounties still name them.
CREATE TABLE former_urls (url TEXT PRIMARY KEY, mint TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- A send keeps its proofs until they are spent. Schema 2 dropped them, and called it cancelled, as its take-back began.
CREATE TEMP TABLE take_backs AS
    SELECT id, state, mint, unit, amount, CAST(details ->> 'reclaims' AS INTEGER) AS send FROM operations
    WHERE state IN ('deferred', 'executing', 'finalized') AND json_valid(details) AND details ->> 'reclaims' IS NOT NULL;
INSERT OR IGNORE INTO proofs
    SELECT unhex(queued ->> 'y'), 'sent', send, mint, unit, keyset, incoming.amount, json_set(queued -> 'proof', '$.id', keyset)
    FROM take_backs
    JOIN incoming ON operation = id AND queued IS NOT NULL AND json_valid(queued)
    JOIN keys ON keyset LIKE (queued ->> '$.proof.id') || '%';
UPDATE operations SET
    state = CASE
        WHEN EXISTS (SELECT 1 FROM proofs WHERE proofs.state = 'sent' AND holder = send) THEN 'pending'
        WHEN is_open OR back >= amount THEN state
        ELSE 'finalized'
    END,
    details = json_set(details, '$.taken_back', min(back, amount))
    FROM (
        SELECT send, CAST(total(iif(state = 'finalized', amount, 0)) AS INTEGER) AS back, max(state != 'finalized') AS is_open
        FROM take_backs GROUP BY send
    )
    WHERE id = send AND state = 'cancelled' AND json_valid(details);
UPDATE operations SET cause = 'its take-back was cancelled and got the token, as operation ' || take_back
    FROM (
        SELECT max(id) AS take_back, CAST(details ->> 'reclaims' AS INTEGER) AS send FROM operations
        WHERE state = 'cancelled' AND json_valid(details) AND details ->> 'reclaims' IS NOT NULL GROUP BY send
    )
    WHERE id = send AND state = 'cancelled';
DROP TABLE take_backs;

-- The history adds up to the balance. Schema 2 had no row for proofs that were spent elsewhere or damaged.
INSERT INTO operations (kind, state, mint, unit, amount, fee, cause, details, created_at)
    SELECT 'write-off', 'finalized', mint, unit, CAST(total(change) AS INTEGER), 0,
        'it was spent elsewhere or damaged, at some time before this row', '{}', unixepoch()
    FROM (
        SELECT mint, unit, iif(kind IN ('send', 'pay', 'lock', 'renew', 'merge'), -amount, amount) - fee AS change
        FROM operations WHERE state = 'finalized' OR (kind = 'send' AND state IN ('pending', 'cancelled'))
        UNION ALL
        SELECT mint, unit, -amount FROM proofs WHERE state IN ('spendable', 'reserved', 'pending')
    )
    GROUP BY mint, unit HAVING total(change) >= 1;

-- Our own payment requests (NUT-18).
CREATE TABLE requests (
    id TEXT NOT NULL UNIQUE,
    -- What was asked for, and where it is to be sent.
    terms TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- When it was paid or cancelled.
    closed_at INTEGER,
    -- The operation that paid it, and how many requests had then been paid.
    paid_by INTEGER,
    paid_number INTEGER UNIQUE
) STRICT;
CREATE INDEX requests_by_closing ON requests (closed_at);

-- The receives that payers have begun.
CREATE TABLE request_payments (
    operation INTEGER PRIMARY KEY,
    -- NULL if the payment named no request of ours.
    request TEXT,
    -- A hash of a token that was queued, since a relay gives the same message again.
    digest BLOB UNIQUE
) STRICT;
CREATE INDEX request_payments_by_request ON request_payments (request);

-- The relays that our requests have named, and when each was last read to its end.
CREATE TABLE request_relays (
    url TEXT PRIMARY KEY,
    read_at INTEGER NOT NULL
) STRICT;

-- Our payments of other people's requests. The send of each has an idempotency key that is made of its number.
CREATE TABLE sent_payments (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A hash of the request's terms.
    request BLOB NOT NULL,
    amount INTEGER NOT NULL,
    -- The idempotency key of the call that began it.
    call TEXT UNIQUE,
    is_delivered INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sent_payments_by_request ON sent_payments (request);
