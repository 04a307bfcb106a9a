-- Columns: schema, quoted table. An empty schema has one row with no table, and an unknown one has
-- none.
SELECT SCHEMA_NAME, NULL AS quoted FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = {:schema}
UNION ALL
SELECT TABLE_SCHEMA, CONCAT('`', REPLACE(TABLE_SCHEMA, '`', '``'), '`.`', REPLACE(TABLE_NAME, '`', '``'), '`')
FROM information_schema.TABLES
WHERE TABLE_SCHEMA = {:schema} AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')
  AND LEFT(TABLE_NAME, 8) <> 'qbridge_'
ORDER BY quoted
