-- The quoted name of the schema's binding table, if any. A sync runs this query for every batch.
SELECT quote_ident(nspname) || '.qbridge_binding'
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE relname = 'qbridge_binding' AND nspname = CAST({:schema} AS name)
