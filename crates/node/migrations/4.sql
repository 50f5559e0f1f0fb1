-- A timeline keeps the status itself, as JSON, and leaves its wording to the reader. Earlier rows have only `text`.
ALTER TABLE timeline ADD status TEXT;
