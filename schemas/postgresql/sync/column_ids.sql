-- The members of sync_column_id for each column. A table that is restored from a dump can get its former
-- OID, so the table's id includes the xmin of a system column, which is that of CREATE TABLE.
SELECT a.attname, pg_catalog.concat(c.oid, ':', system_column.xmin), a.attnum, a.xmin, a.atttypid
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_attribute system_column ON system_column.attrelid = c.oid AND system_column.attnum = -1
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE n.nspname = {:bare_schema} AND c.relname = {:name}
ORDER BY a.attnum
