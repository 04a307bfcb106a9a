-- Selects the privileges that an apply needs on a table and that the role lacks, or NULL.
SELECT string_agg(name, ', ') FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) name
WHERE NOT CASE name WHEN 'DELETE' THEN pg_catalog.has_table_privilege(CAST({:id} AS oid), name)
                    ELSE pg_catalog.has_any_column_privilege(CAST({:id} AS oid), name) END
