-- The body of the BEFORE triggers of conditional_triggers.sql.
DECLARE EXIT HANDLER FOR SQLEXCEPTION, 1301 {record_gap}
    {check_source}
    SET @{trigger} = 0;
    SET STATEMENT {condition_settings} FOR SELECT COUNT(*) INTO @{trigger}
    FROM {local_table} AS qbridge WHERE {has_old_key} AND {condition} LOCK IN SHARE MODE;
