-- The offsets of Kafka's partitions, format 1. A row commits together with the records that precede
-- next_offset. qbridge creates this table in the schema of the target table if its role has the
-- privilege. The role needs SELECT, INSERT and UPDATE.
CREATE TABLE qbridge_offset (
    stream           bigint       NOT NULL,  -- a hash of the cluster, the topic, and the table or the group
    partition_number integer      NOT NULL,
    next_offset      bigint       NOT NULL,
    last_record      bigint       NOT NULL,  -- the offset of the last record taken, or -1
    last_hash        bigint       NOT NULL,  -- of that record, to detect a topic that was created again
    row_format       integer      NOT NULL,  -- 1
    description      varchar(600) NOT NULL,  -- what was hashed, for people
    PRIMARY KEY (stream, partition_number)
) ENGINE = InnoDB;
