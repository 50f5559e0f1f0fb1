-- The one row is drawn anew whenever the Oracle starts. FROST nonces of any other run are void.
CREATE TABLE oracle_run (run INTEGER NOT NULL) STRICT;
INSERT INTO oracle_run VALUES (0);
