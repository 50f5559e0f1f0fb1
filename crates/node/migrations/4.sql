-- A timeline keeps the status itself, as JSON, and leaves its wording to the reader. Earlier rows have only `text`.
ALTER TABLE timeline ADD status TEXT;

-- The format of `state`. See `STATE_VERSION` in src/store/mod.rs.
ALTER TABLE queries ADD version INTEGER NOT NULL DEFAULT 1;
