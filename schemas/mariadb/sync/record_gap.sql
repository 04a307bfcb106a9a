-- The body of a trigger's handler. A table that is restored from a dump of that table alone has triggers
-- and no log. In the source, a sync sends a truncation if a table of log.sql is missing, or if
-- gap_created_at is outdated. That time has a resolution of one second, so the writer, whose metadata
-- lock blocks a RENAME TABLE, waits for the end of the second in which the triggers were created.
BEGIN
        DECLARE CONTINUE HANDLER FOR 1146
            DO SLEEP(IF(UNIX_TIMESTAMP(SYSDATE(6)) < {installed_at}, 0,
                        GREATEST(0, {installed_at} + 1.02 - UNIX_TIMESTAMP(SYSDATE(6)))));
        INSERT INTO {local_log}_gap VALUES ({capture});
    END;
