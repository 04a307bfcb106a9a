-- See schemas/postgresql/status/objects.sql. A trigger belongs here if it writes to this database's
-- log, which need not exist, or if it was restored here together with a copy of its log.
SELECT quoted_schema, name, statement, 0
FROM (SELECT CONCAT('`', REPLACE(DATABASE(), '`', '``'), '`') AS quoted_schema) here, (
    SELECT 1 AS position, TRIGGER_NAME AS name,
           CONCAT('DROP TRIGGER `', REPLACE(TRIGGER_SCHEMA, '`', '``'), '`.`', TRIGGER_NAME, '`') AS statement
    FROM information_schema.TRIGGERS
    WHERE TRIGGER_NAME REGEXP '^qbridge_log_[0-9a-f]{12}_[0-9a-f]{12}_[a-z]+$'
      AND (LOCATE(CAST(CONCAT('INTO `', REPLACE(DATABASE(), '`', '``'), '`.qbridge_log_') AS BINARY),
                  CAST(ACTION_STATEMENT AS BINARY)) > 0
           OR (TRIGGER_SCHEMA = DATABASE() AND (
                   LOCATE('INTO qbridge_log_', ACTION_STATEMENT) > 0 OR LEFT(TRIGGER_NAME, 24) IN (
                       SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()))))
    UNION ALL
    SELECT 2, TABLE_NAME, CONCAT('DROP TABLE `', REPLACE(TABLE_SCHEMA, '`', '``'), '`.`', TABLE_NAME, '`')
    FROM information_schema.TABLES
    WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME REGEXP '^qbridge_log_[0-9a-f]{12}(_gap|_active)?$'
) object
ORDER BY position, name
