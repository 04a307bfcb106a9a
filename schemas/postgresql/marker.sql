-- The marker table, format 1. A row commits together with a batch, and later proves that the batch
-- committed. qbridge creates the table if it may, and deletes rows once they have served.
-- Its role needs SELECT, INSERT and DELETE. Do not empty or drop it while a job is unsettled.
CREATE TABLE qbridge_marker (
    run     varchar(64) NOT NULL,  -- or "format", in the one row that identifies this table
    seq     bigint      NOT NULL,
    outcome varchar(64) NOT NULL,  -- "begun", "committed" or "aborted"
    PRIMARY KEY (run, seq)
);
