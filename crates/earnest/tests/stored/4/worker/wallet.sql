BEGIN TRANSACTION;
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    mint TEXT NOT NULL,
    plan TEXT NOT NULL,
    -- When it last left without an answer coming back.
    unanswered_at INTEGER NOT NULL
) STRICT;
CREATE TABLE companions (file TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO "companions" VALUES('bounties.db');
CREATE TABLE counters (
    keyset TEXT PRIMARY KEY,
    derivation TEXT NOT NULL UNIQUE,
    next INTEGER NOT NULL
) STRICT;
INSERT INTO "counters" VALUES('015c4b64b1d8b125d6d9bfb50e28002e2526684e1797968625091b5580f6680bf2','015c4b64b1d8b125d6d9bfb50e28002e2526684e1797968625091b5580f6680bf2',1);
CREATE TABLE free_counters (
    keyset TEXT NOT NULL,
    counter INTEGER NOT NULL,
    PRIMARY KEY (keyset, counter)
) STRICT, WITHOUT ROWID;
CREATE TABLE incoming (
    fingerprint BLOB NOT NULL UNIQUE,
    operation INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    queued TEXT
) STRICT;
INSERT INTO "incoming" VALUES(X'A5AB734FDCC133B83DFD6340236B06FFD91BEFF9BDF8D197AC71C696EB69A485',1,1,NULL);
INSERT INTO "incoming" VALUES(X'F26CF2A716C56FC966854DE61A61C4DBA975126C95542E67549F345F25507F6C',1,64,NULL);
CREATE TABLE keys (
    keyset TEXT PRIMARY KEY,
    keys TEXT NOT NULL
) STRICT;
INSERT INTO "keys" VALUES('015c4b64b1d8b125d6d9bfb50e28002e2526684e1797968625091b5580f6680bf2','{"1":"024a9133d9ca8d7ab0aa43a85f4ac1525aab6e12248194c7a3942cf33f1d535821","1024":"029a2253bc2bf0f011cc5e12ac738ec1c99a1299b92f36070865abd65a88a77d53","1048576":"0344df73872d0f39ada15fc70ea5f4bed424e3ee58480b5735d05dd7069e5a01c8","1073741824":"02bc8f8caa6459b48ab55a2bf87dcd3903244330ff8573c9d7b98b88441000d34e","128":"02b37e7e8d78acdc729a667ee63ad3968ac92b84ca5545e303222d1b73092b88d2","131072":"024af3b04349a845db0d65ee7c3d2134ef17b3575ce624157472798a0574b88dd3","134217728":"02eb0f3e0d2f6c4158ad899ba931723a95e1772f5783ac4d4d22097efdabfefe58","16":"024a057318266c1eb98526bd37000a688c7a7292f4749c423d04176e2b25897c7f","16384":"0394d4fe03f76b8804ab6ea2473d5a212ed1b2951256724de9adba589c41b2d502","16777216":"036915ec256c582cb40753a50d5d04dc84c66f71dfded95064a62a48b2056379c1","2":"03657d0fb703f913cf8235a8720dddd0f496b89c944339a93e2e24ce3596389bac","2048":"03daef8354d65169a9c5a232c074da0152cb71e6b1b3f11e559d033f4bb1c1525a","2097152":"03474034a42cfb78d8cafd41beac2e61cf6fb4e8abec56ddb0032fa3409a38307a","2147483648":"024091c6a207a6669fedcfc213f5bb193aeb0948123f29d488b8ee2cde015a1cb5","256":"0330adf7cd7f4cedca2224eae8e82047a326cb252010564c953f7b18a97bbbab59","262144":"03a930b9cffb30cfd00f1f1ae3f3cded1705f01f849384621dbbfac692b77e642c","268435456":"038a18ce62b1d454f8228344f58834713ca610159196938b1191377aa3bd2d15b6","32":"035be37289e0b33f7028c2e3e4deed33c26f27c87f4f4c29bfaaf93607a24ee3ff","32768":"03430b0970cce12e9e41a64ec897f34fe7eafc0f0379ce09f9efd282d584634a1c","33554432":"03cc9b3f7d15691dafa27145444993607a26ca9867535913a281be9f482e259ea3","4":"020477a7faa3cbac58aeb0e5840433a839eb21e9f5220192694c37fba93a9e3a1e","4096":"029dff26246c482f0a32f35f2a19ba4767fbe232c080d488f8677ef857dc64e2a8","4194304":"02d281a16bc0d7be32c8fc235e1aed581ba84e224a71da3dba5e4d29a0cefecf6f","512":"020113078cd0c62684c67a7306aba6610346a39aab42699eaa519e09519e67e97a","524288":"026d5db0b53503a52f5267c786e1f26aff3fec64cd25e4a7d5a6fad20eaff636ea","536870912":"0375aa3b1c9b7882c56f535c8c5802b8128a252449fd2e386ee7a0a51478853628","64":"030268bee64d330e935c12f5d19411ea0fdc32c04e65d8a55ef06d816fa51e944f","65536":"03896185c693810bc6b49b1cd093360004edd4d94c3f692abbe704a2c80fd7184f","67108864":"030df6158299dbee2df02449ab1915969243d86fc2235fa6669173d0d6d1d9c9ae","8":"0308dcb6a2c7758e7b8741116ca771f8449e433adcb71954ae2c4e581869ff3e56","8192":"037d4c3725450023baa462568c00545fee76e7db5abb55ed27244546846c6ba635","8388608":"03d8a8b128cf9f84c19e31e04ed57f156c9d84cfab01afbb56e2d8a3a71a29720f"}');
CREATE TABLE mints (
    url TEXT PRIMARY KEY,
    -- 0 if the URL came from a token, so that it must be TLS and public.
    typed_by_user INTEGER NOT NULL,
    -- What it last said of itself and of its keysets.
    profile TEXT
) STRICT;
INSERT INTO "mints" VALUES('http://127.0.0.1:34525',1,'{"name":"Earnest sandbox","version":"cdk-mintd/0.18.3","nuts":[4,5,7,8,9,10,11,12,14,15,17,19,20],"max_array_length":1000,"clock_offset":0,"keysets":[{"id":"015c4b64b1d8b125d6d9bfb50e28002e2526684e1797968625091b5580f6680bf2","unit":"sat","active":true,"input_fee_ppk":100}],"fetched_at":1798891332}');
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
INSERT INTO "operations" VALUES(1,'redeem','finalized','http://127.0.0.1:34525','sat',65,1,NULL,NULL,1,NULL,'redeem b284663b9377a98c226ecc7405c5b6ce3fe6b544305dd5a2915671b7e46acdd9','{"locked_to_us":true}',1798891333);
CREATE TABLE paths (
    mint TEXT NOT NULL,
    path TEXT NOT NULL,
    silent_until INTEGER NOT NULL DEFAULT 0,
    -- Since the last pause that was long enough for the mint to forget them.
    polls INTEGER NOT NULL DEFAULT 0,
    polled_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (mint, path)
) STRICT, WITHOUT ROWID;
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
INSERT INTO "proofs" VALUES(X'02371D2A3F1A10086CC611678400F4D7D8CD5FF2BFC652518D8D2B50ED969FB839','spendable',NULL,'http://127.0.0.1:34525','sat','015c4b64b1d8b125d6d9bfb50e28002e2526684e1797968625091b5580f6680bf2',64,'{"amount":64,"id":"015c4b64b1d8b125d6d9bfb50e28002e2526684e1797968625091b5580f6680bf2","secret":"7e6be2ffa36d98de33e3eb90ef589aaa1acbdb4c0e7baca52074f3a92c46c49a","C":"0325290c4a50105d5ce815b8e00bec1d764e08328b311b45041a0af2dbc94046ed","dleq":{"e":"c72bbb51699af08980a2761d56e33a90a8130a7731c3afa96bbfa0e16c8abec1","s":"4db85324a63c6f796219a7d659d422b0cc4441e6cd049538df191c90d7362d3d","r":"747585ae9a3e4121f5d9467261f2ad3ebe09f168ec22778ee8f9a97682d7b7df"}}');
CREATE TABLE seed (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    mnemonic TEXT NOT NULL
) STRICT;
INSERT INTO "seed" VALUES(1,'parade oil chalk street slush license amount valve sister blast limb final');
CREATE INDEX operations_by_state ON operations (state, mint);
CREATE INDEX operations_by_whole ON operations (part_of) WHERE part_of IS NOT NULL;
CREATE INDEX proofs_by_state ON proofs (state, mint, unit, amount);
CREATE INDEX proofs_by_holder ON proofs (state, holder) WHERE holder IS NOT NULL;
CREATE INDEX incoming_queued ON incoming (operation) WHERE queued IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('operations',1);
INSERT INTO "sqlite_sequence" VALUES('batches',1);
COMMIT;
PRAGMA user_version = 2;
