-- Selects the tables of which the table {:id} is a partition.
-- Columns: schema, name, id
SELECT nspname::text, relname::text, c.oid
FROM pg_catalog.pg_partition_ancestors(CAST({:id} AS oid)) JOIN pg_catalog.pg_class c ON c.oid = relid
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid <> CAST({:id} AS oid)
