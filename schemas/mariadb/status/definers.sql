-- Selects the definers of the triggers that write to the log {log_name}, except the current user.
-- Columns: the definer as the catalog writes it, the quoted account, the statements that grant the
-- privileges which one table's triggers need
SELECT DEFINER, account, CONCAT('GRANT SELECT, TRIGGER ON ', table_name, ' TO ', account, ';',
                                IF(reads_active, CONCAT(' GRANT SELECT ON ', quoted_schema, '.{log_name}_active TO ', account, ';'), ''))
FROM (SELECT DISTINCT DEFINER,
             CONCAT('`', REPLACE(LEFT(DEFINER, CHAR_LENGTH(DEFINER) - LOCATE('@', REVERSE(DEFINER))), '`', '``'), '`@`',
                    REPLACE(SUBSTRING_INDEX(DEFINER, '@', -1), '`', '``'), '`') AS account,
             CONCAT('`', REPLACE(EVENT_OBJECT_SCHEMA, '`', '``'), '`.`', REPLACE(EVENT_OBJECT_TABLE, '`', '``'), '`') AS table_name,
             CONCAT('`', REPLACE(DATABASE(), '`', '``'), '`') AS quoted_schema,
             LOCATE('{log_name}_active', ACTION_STATEMENT) > 0 AS reads_active
      FROM information_schema.TRIGGERS
      WHERE LEFT(TRIGGER_NAME, 24) = '{log_name}' AND DEFINER <> CURRENT_USER()
        AND (LOCATE(CAST(CONCAT('INTO `', REPLACE(DATABASE(), '`', '``'), '`.{log_name}') AS BINARY),
                    CAST(ACTION_STATEMENT AS BINARY)) > 0
             OR (TRIGGER_SCHEMA = DATABASE() AND LOCATE('INTO {log_name}', ACTION_STATEMENT) > 0))) definer_table
ORDER BY DEFINER, table_name
