-- The inbox, format 1. A row commits together with a message from a broker, so that a duplicate
-- delivery has no effect. qbridge creates this table in the schema of the target table if its role has
-- the privilege, and deletes expired rows. The role needs SELECT, INSERT and DELETE.
CREATE TABLE qbridge_inbox (
    series     NUMERIC(19) NOT NULL,  -- or -1, in the one row whose digest is this table's format
    digest     NUMERIC(19) NOT NULL,  -- series and digest are a hash of the message, its queue and its table
    expires_at NUMERIC(19) NOT NULL,  -- in milliseconds since 1970
    PRIMARY KEY (series, digest)
);
