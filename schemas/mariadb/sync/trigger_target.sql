-- Selects the location of the log that the table's triggers write to, in the format of schema.sql.
-- A log in the table's own database may be unqualified.
SELECT CONCAT('`', REPLACE(s.SCHEMA_NAME, '`', '``'), '`')
FROM information_schema.TRIGGERS g, information_schema.SCHEMATA s
WHERE EVENT_OBJECT_SCHEMA = {:bare_schema} AND EVENT_OBJECT_TABLE = {:name} AND TRIGGER_NAME = '{trigger}_d'
  AND (LOCATE(CAST(CONCAT('INTO `', REPLACE(s.SCHEMA_NAME, '`', '``'), '`.{log_name}') AS BINARY),
              CAST(ACTION_STATEMENT AS BINARY)) > 0
       OR (LOCATE('INTO {log_name}', ACTION_STATEMENT) > 0
           AND CAST(s.SCHEMA_NAME AS BINARY) = CAST(EVENT_OBJECT_SCHEMA AS BINARY)))
LIMIT 1
