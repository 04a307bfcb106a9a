-- Selects a publication that includes the {table} which this transaction has created, and the table's
-- schema, if the database has a subscriber. A subscription stops at a change to a table that the
-- subscriber lacks.
SELECT pubname::text, quote_ident(nspname)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
JOIN pg_publication_tables ON schemaname = nspname AND tablename = relname
WHERE c.oid = to_regclass({:table})
  AND c.xmin::text = (txid_current() % 4294967296)::text
  AND EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND plugin = 'pgoutput')
ORDER BY 1 LIMIT 1
