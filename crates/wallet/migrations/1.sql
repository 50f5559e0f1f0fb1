CREATE TABLE seed (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    mnemonic TEXT NOT NULL
) STRICT;

-- A mint is trusted, and so may be dialled, exactly while it has a row here.
CREATE TABLE mints (
    url TEXT PRIMARY KEY,
    -- 0 if the URL came from a token, so that it must be TLS and public.
    typed_by_user INTEGER NOT NULL,
    -- What it last said of itself and of its keysets.
    profile TEXT
) STRICT;

-- A keyset's id is a hash of its keys, so these never change.
CREATE TABLE keys (
    keyset TEXT PRIMARY KEY,
    keys TEXT NOT NULL
) STRICT;

-- NUT-13 counters. Two keysets with one derivation would share their secrets.
CREATE TABLE counters (
    keyset TEXT PRIMARY KEY,
    derivation TEXT NOT NULL UNIQUE,
    next INTEGER NOT NULL
) STRICT;

-- Counters of refused requests. They are used first, so that refusals leave no gap for a restore to cross.
CREATE TABLE free_counters (
    keyset TEXT NOT NULL,
    counter INTEGER NOT NULL,
    PRIMARY KEY (keyset, counter)
) STRICT, WITHOUT ROWID;

-- Requests that move money, from before they are sent until their outcome is stored.
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    mint TEXT NOT NULL,
    plan TEXT NOT NULL,
    -- When it last left without an answer coming back.
    unanswered_at INTEGER NOT NULL
) STRICT;

CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    mint TEXT NOT NULL,
    unit TEXT NOT NULL,
    amount INTEGER NOT NULL,
    fee INTEGER NOT NULL,
    deferred_reason TEXT,
    cause TEXT,
    batch INTEGER,
    -- The operation whose token this one is a left-over part of.
    part_of INTEGER,
    idempotency_key TEXT UNIQUE,
    details TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX operations_by_state ON operations (state, mint);
CREATE INDEX operations_by_whole ON operations (part_of) WHERE part_of IS NOT NULL;

-- Our own proofs, until the mint shows them as spent.
CREATE TABLE proofs (
    y BLOB NOT NULL UNIQUE,
    -- spendable; reserved, by a batch; sent, by an operation; or pending at the mint for a reason that is not ours.
    state TEXT NOT NULL,
    holder INTEGER,
    mint TEXT NOT NULL,
    unit TEXT NOT NULL,
    keyset TEXT NOT NULL,
    amount INTEGER NOT NULL,
    proof TEXT NOT NULL
) STRICT;
CREATE INDEX proofs_by_state ON proofs (state, mint, unit, amount);
CREATE INDEX proofs_by_holder ON proofs (state, holder) WHERE holder IS NOT NULL;

-- Other people's proofs. Once one is settled only its fingerprint stays, to answer "already received".
CREATE TABLE incoming (
    fingerprint BLOB NOT NULL UNIQUE,
    operation INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    queued TEXT
) STRICT;
CREATE INDEX incoming_queued ON incoming (operation) WHERE queued IS NOT NULL;
