-- `plan` is JSON that holds the terms. `fingerprint` is a hash of those and the list, by which a command that is run
-- again finds its survey. `next_round_at` is set only between two rounds.
CREATE TABLE surveys (
    id TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    fingerprint BLOB,
    plan TEXT NOT NULL,
    standing TEXT NOT NULL,
    reason TEXT,
    round INTEGER NOT NULL,
    round_began_at INTEGER NOT NULL,
    next_round_at INTEGER
) STRICT;

-- A survey's list. `page` is the number of the first row with the same URL.
CREATE TABLE survey_lists (
    survey TEXT NOT NULL,
    number INTEGER NOT NULL,
    line INTEGER NOT NULL,
    page INTEGER NOT NULL,
    url TEXT NOT NULL,
    cells TEXT NOT NULL,
    PRIMARY KEY (survey, number)
) STRICT, WITHOUT ROWID;

-- Pages that go into one bounty. They are stored before it is posted, and `work` is dropped once its outcome has been
-- taken into `survey_pages`. The cost is stored once it is final.
CREATE TABLE survey_batches (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    survey TEXT NOT NULL,
    work TEXT,
    query TEXT,
    to_worker INTEGER,
    to_oracles INTEGER,
    to_mint INTEGER
) STRICT;
CREATE INDEX survey_batches_by_survey ON survey_batches (survey);
CREATE INDEX survey_batches_unfinished ON survey_batches (survey) WHERE work IS NOT NULL;

-- What has come of a page from one place in one round. `position` is its place in the bounty, if that proved it.
CREATE TABLE survey_pages (
    survey TEXT NOT NULL,
    round INTEGER NOT NULL,
    page INTEGER NOT NULL,
    place INTEGER NOT NULL,
    query TEXT,
    position INTEGER,
    sats INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (survey, round, page, place)
) STRICT, WITHOUT ROWID;

-- A round's rows by the code of their failure, which is empty for the proven ones.
CREATE TABLE survey_tallies (
    survey TEXT NOT NULL,
    round INTEGER NOT NULL,
    code TEXT NOT NULL,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    PRIMARY KEY (survey, round, code)
) STRICT, WITHOUT ROWID;

-- The tables that surveys have written, so that no other file is ever replaced. `bytes` is null during a write, and
-- `whole_rounds` unless the file ends with a whole round.
CREATE TABLE survey_files (path TEXT PRIMARY KEY, survey TEXT NOT NULL, bytes INTEGER, whole_rounds INTEGER)
    STRICT, WITHOUT ROWID;
