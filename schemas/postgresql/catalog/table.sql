-- Columns: name, quoted name, quoted schema, error text, destructive side effect of a DELETE,
-- traits, id, table hint for a claim, schema
-- dependencies.sql takes milliseconds to plan, and so runs only for a table with the trait "ties".
SELECT relname::text, quote_ident(nspname) || '.' || quote_ident(relname), quote_ident(nspname),
       NULL, NULL,
       CASE WHEN relkind <> 'r' OR relpersistence <> 'p' OR relhassubclass OR relhastriggers
                 OR relhasrules OR relrowsecurity OR relchecks > 0
                 OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid OFFSET 1)
                 OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisexclusion OFFSET 0)
                 -- A type that is not built in may be a domain.
                 OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND atttypid >= 16384 OFFSET 0)
            THEN 'ties' END,
       c.oid::text, NULL, nspname::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE relname IN (CAST({:name} AS name), CAST({:folded_name} AS name))
  AND relkind IN ('r', 'p', 'v', 'm', 'f')
  AND CASE WHEN CAST({:schema} AS text) = '' THEN pg_table_is_visible(c.oid)
           ELSE nspname IN (CAST({:schema} AS name), CAST({:folded_schema} AS name)) END
ORDER BY relname = CAST({:name} AS name) DESC, nspname = CAST({:schema} AS name) DESC
LIMIT 1
