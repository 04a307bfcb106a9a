-- Columns: schema, table, column. A table on the search path has further rows with the schema ''.
SELECT s.name, relname::text, attname::text
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
CROSS JOIN LATERAL (SELECT nspname::text UNION ALL SELECT '' WHERE pg_catalog.pg_table_is_visible(c.oid)) s (name)
JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname NOT IN ('pg_catalog', 'information_schema')
