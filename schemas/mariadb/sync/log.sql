-- The pending changes for one queue. For the format of a row image, see capture/literal_list.h.
CREATE TABLE IF NOT EXISTS {log} (
    seq     bigint AUTO_INCREMENT PRIMARY KEY,
    capture integer NOT NULL,
    op      char(1) NOT NULL,
    at_ms   bigint NOT NULL DEFAULT (UNIX_TIMESTAMP() * 1000 + MICROSECOND(NOW(3)) DIV 1000),
    shape   char(1),
    old_row longblob,
    new_row longblob
) ENGINE = InnoDB

-- A trigger that references a missing column inserts a row here, instead of failing the writer's
-- statement.
CREATE TABLE IF NOT EXISTS {log}_gap (capture integer NOT NULL) ENGINE = InnoDB

-- A trigger logs a change only if its capture is listed here. A copy of the schema has no rows, so
-- its triggers log nothing. No row is updated, so writers can share its lock.
-- gap_created_at is the CREATE_TIME that the table of gaps had when the capture was listed. RENAME TABLE
-- changes that time, which reveals that the triggers may have been unable to record a gap.
CREATE TABLE IF NOT EXISTS {log}_active (capture integer PRIMARY KEY, gap_created_at bigint) ENGINE = InnoDB
