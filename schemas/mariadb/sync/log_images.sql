-- Statements for conditional_triggers.sql, which log those images of a change that meet the condition.
SET qbridge_old = IF(@{trigger}, {old}, NULL);
    IF COALESCE(qbridge_old, qbridge_new) IS NOT NULL THEN
        INSERT INTO {local_log} (capture, op, old_row, new_row)
        VALUES ({capture}, IF(qbridge_old IS NULL, 'c', IF(qbridge_new IS NULL, 'd', 'u')), qbridge_old, qbridge_new);
    END IF;
