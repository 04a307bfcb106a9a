-- For a table with a selection: sets a user variable to a literal with a record of the table's column
-- names, or to NULL if they are those of the capture. The trigger appends that variable to each image.
-- The query costs as much as dozens of rows, so its result is cached for the statement, which @@timestamp
-- identifies. A session can set a constant timestamp, so the result also expires after an interval
-- between two rows that is too short for an ALTER TABLE.
IF (@statement_{trigger} = @@timestamp
        AND TIMESTAMPDIFF(MICROSECOND, @row_at_{trigger}, SYSDATE(6)) BETWEEN 0 AND 250) IS NOT TRUE THEN
        SET STATEMENT group_concat_max_len = 1048576, sql_big_selects = 1, sql_select_limit = 1 FOR
        SELECT CAST(CONCAT('(', COALESCE(GROUP_CONCAT(
                   '"', REPLACE(REPLACE(COLUMN_NAME, '"', '""'), x'5c', x'5c5c'), '"'
                   ORDER BY ORDINAL_POSITION), ''), ')') AS BINARY) INTO @names_{trigger}
        FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = _utf8mb4 x'{name_hex}';
        SET @names_{trigger} = IF(@names_{trigger} = x'{column_names_hex}', NULL, QUOTE(@names_{trigger})),
            @statement_{trigger} = @@timestamp;
    END IF;
    SET @row_at_{trigger} = SYSDATE(6);
