-- The directory of public queues, format 1, in any database that the nodes share. qbridge creates the
-- table if its role has the privilege. A node's role needs SELECT, plus INSERT and DELETE to publish
-- queues.
CREATE TABLE qbridge_directory (
    id        VARCHAR(36)  NOT NULL,  -- or "format", in the one row whose queue is the format
    queue     VARCHAR(124) NOT NULL,
    node      VARCHAR(32)  NOT NULL,
    node_name VARCHAR(64)  NOT NULL,
    PRIMARY KEY (id)
)
