-- The marker table, format 1. A row commits together with a batch, and later proves that the batch
-- committed. qbridge creates this table if its role has the privilege, and deletes rows that recovery
-- no longer needs. The role needs SELECT, INSERT and DELETE.
-- Do not truncate or drop this table while a transaction is unresolved.
CREATE TABLE qbridge_marker (
    run     TEXT NOT NULL,  -- or "format", in the one row that identifies this table
    seq     INTEGER NOT NULL,
    outcome TEXT NOT NULL,  -- "begun", "committed" or "aborted"
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;
