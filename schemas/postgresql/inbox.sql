-- The inbox, format 1. A row commits together with a message from a broker, so that a repeat of the
-- message has no effect. qbridge creates the table if it may, in the schema of the table that it
-- fills, and deletes the rows that have expired. Its role needs SELECT, INSERT and DELETE.
CREATE TABLE qbridge_inbox (
    series     bigint NOT NULL,  -- or -1, in the one row whose digest is this table's format
    digest     bigint NOT NULL,  -- these two are a hash of the message, its queue and its table
    expires_at bigint NOT NULL,  -- in milliseconds since 1970
    PRIMARY KEY (series, digest)
);
