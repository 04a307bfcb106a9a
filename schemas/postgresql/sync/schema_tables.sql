-- Columns: schema, quoted table. An empty schema has one row with no table, and an unknown one has
-- none. No index of pg_class starts with the schema, so pg_depend finds the tables.
SELECT nspname::text, quote_ident(nspname) || '.' || quote_ident(relname)
FROM (SELECT oid, nspname FROM pg_namespace
      WHERE nspname IN (CAST({:schema} AS name), CAST({:folded_schema} AS name))
      ORDER BY nspname = CAST({:schema} AS name) DESC LIMIT 1) n
LEFT JOIN LATERAL (
    SELECT relname FROM pg_depend d JOIN pg_class c ON c.oid = d.objid
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid AND classid = 'pg_class'::regclass
      AND relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'
      AND NOT starts_with(relname, 'qbridge_')
      AND NOT EXISTS (SELECT FROM pg_depend e WHERE e.classid = d.classid AND e.objid = c.oid AND e.deptype = 'e')
) listed ON true
ORDER BY relname
