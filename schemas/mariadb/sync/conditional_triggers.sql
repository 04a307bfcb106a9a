-- Replaces triggers.sql for a table with --where. The condition is evaluated on the stored row, under
-- the sync's settings, so it has the same value as in a snapshot. For the old row, a BEFORE trigger
-- leaves that value in a user variable.
-- Any error records a gap, and does not fail the writer's statement. A deadlock cannot be handled.
-- In a SELECT, exceeding max_allowed_packet (1301) is only a warning.
CREATE OR REPLACE TRIGGER {local_trigger}_bd BEFORE DELETE ON {local_table} FOR EACH ROW body: BEGIN
    {evaluate_old_row}
END

CREATE OR REPLACE TRIGGER {local_trigger}_bu BEFORE UPDATE ON {local_table} FOR EACH ROW body: BEGIN
    {evaluate_old_row}
END

CREATE OR REPLACE TRIGGER {local_trigger}_d AFTER DELETE ON {local_table} FOR EACH ROW body: BEGIN
    DECLARE qbridge_old, qbridge_new longblob;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION, 1301 {record_gap}
    {check_source}{check_columns}
    IF {may_have_period} THEN
        SET STATEMENT {condition_settings} FOR SELECT MAX({row}) INTO qbridge_new
        FROM {local_table} AS qbridge WHERE {has_old_key} AND {condition} LOCK IN SHARE MODE;
    END IF;
    {log_images}
END

CREATE OR REPLACE TRIGGER {local_trigger}_u AFTER UPDATE ON {local_table} FOR EACH ROW body: BEGIN
    DECLARE qbridge_old, qbridge_new, qbridge_other longblob;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION, 1301 {record_gap}
    {check_source}{check_columns}
    SET STATEMENT {condition_settings} FOR SELECT MAX({row}) INTO qbridge_new
    FROM {local_table} AS qbridge WHERE {has_new_key} AND {condition} LOCK IN SHARE MODE;
    IF NOT ({keeps_key}) THEN
        IF EXISTS (SELECT 1 FROM {local_table} AS qbridge WHERE {has_old_key} LOCK IN SHARE MODE) THEN
            SET qbridge_other = qbridge_new;
            SET STATEMENT {condition_settings} FOR SELECT MAX({row}) INTO qbridge_new
            FROM {local_table} AS qbridge WHERE {has_old_key} AND {condition} LOCK IN SHARE MODE;
        END IF;
    END IF;
    {log_images}
    IF qbridge_other IS NOT NULL THEN
        INSERT INTO {local_log} (capture, op, new_row) VALUES ({capture}, 'r', qbridge_other);
    END IF;
END

CREATE OR REPLACE TRIGGER {local_trigger}_c AFTER INSERT ON {local_table} FOR EACH ROW body: BEGIN
    DECLARE qbridge_new longblob;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION, 1301 {record_gap}
    {check_source}{check_columns}
    SET STATEMENT {condition_settings} FOR SELECT MAX({row}) INTO qbridge_new
    FROM {local_table} AS qbridge WHERE {has_new_key} AND {condition} LOCK IN SHARE MODE;
    IF qbridge_new IS NOT NULL THEN
        INSERT INTO {local_log} (capture, op, new_row) VALUES ({capture}, 'c', qbridge_new);
    END IF;
END

-- Each statement above has committed.
START TRANSACTION
