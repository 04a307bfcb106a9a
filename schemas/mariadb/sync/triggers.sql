-- The triggers run with their definer's privileges, so writers need no privilege on the log.
-- They are created in this order so that no row is logged as present until its deletion would be
-- logged too.
-- OLD and NEW can differ from the stored row: UPDATE IGNORE fires the trigger for a row that an index
-- made it skip, a no-op update has an ON UPDATE timestamp in NEW, and FOR PORTION OF first inserts a
-- remainder that can have the old key. Where one of those is possible, the trigger reads the row at the
-- old key, which the writer has already locked.
-- The handlers are for a column (1054) or table (1146) that was renamed or dropped, and for a
-- column whose character set has changed (1977).
-- Each statement and each local variable costs microseconds for every row. So the triggers have no
-- variable, and the common case runs one IF and one INSERT. INSERT ... SELECT would lock the log's
-- AUTO_INCREMENT counter.
CREATE OR REPLACE TRIGGER {local_trigger}_d AFTER DELETE ON {local_table} FOR EACH ROW body: BEGIN
    DECLARE EXIT HANDLER FOR 1054, 1146, 1977 {record_gap}
    {check_source}{check_columns}
    INSERT INTO {local_log} (capture, op, old_row, new_row) VALUES ({capture}, {delete_op}, {old}, {remainder});
END

CREATE OR REPLACE TRIGGER {local_trigger}_u AFTER UPDATE ON {local_table} FOR EACH ROW body: BEGIN
    DECLARE EXIT HANDLER FOR 1054, 1146, 1977 {record_gap}{check_columns}
    IF NOT (@{log_name}_database <=> DATABASE() AND {keeps_guarded_columns}) THEN
        {check_source}
        IF NOT ({keeps_guarded_columns}) THEN
            INSERT INTO {local_log} (capture, op, old_row, new_row)
            VALUES ({capture}, 'u', {old}, COALESCE((SELECT {row} {at_old_key}), {new}));
            IF NOT ({keeps_key}) THEN
                IF EXISTS (SELECT 1 {at_old_key}) AND EXISTS (SELECT 1 {at_new_key}) THEN
                    INSERT INTO {local_log} (capture, op, new_row) VALUES ({capture}, 'r', (SELECT {row} {at_new_key}));
                END IF;
            END IF;
            LEAVE body;
        END IF;
    END IF;
    INSERT INTO {local_log} (capture, op, old_row, new_row) VALUES ({capture}, 'u', {old}, {new});
END

CREATE OR REPLACE TRIGGER {local_trigger}_c AFTER INSERT ON {local_table} FOR EACH ROW body: BEGIN
    DECLARE EXIT HANDLER FOR 1054, 1146, 1977 {record_gap}
    {check_source}{check_columns}
    INSERT INTO {local_log} (capture, op, new_row) VALUES ({capture}, 'c', {new});
END

DROP TRIGGER IF EXISTS {local_trigger}_bu

DROP TRIGGER IF EXISTS {local_trigger}_bd

-- Each statement above has committed.
START TRANSACTION
