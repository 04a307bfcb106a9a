-- The quoted name of the schema's binding table, if any. A sync runs this query for every batch.
SELECT CONCAT('`', REPLACE(TABLE_SCHEMA, '`', '``'), '`.qbridge_binding')
FROM information_schema.TABLES WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = 'qbridge_binding'
