-- Finds a sequence by the rules for a table. Columns: quoted name, 1 if the role may not advance it
SELECT quote_ident(nspname) || '.' || quote_ident(relname),
       CASE WHEN NOT pg_catalog.has_sequence_privilege(seqrelid, 'USAGE') THEN 1 END
FROM pg_catalog.pg_sequence JOIN pg_catalog.pg_class c ON c.oid = seqrelid
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relname = CAST({:name} AS name) AND NOT seqcycle AND relname !~ '^qbridge_'
  AND (nspname = CAST({:schema} AS name) OR pg_catalog.pg_table_is_visible(c.oid) AND NOT (
       {is_mirrored} AND EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = CAST({:schema} AS name))))
ORDER BY nspname = CAST({:schema} AS name) DESC LIMIT 1
