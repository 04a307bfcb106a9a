-- The quoted schemas that have a registry which this role can read.
SELECT relnamespace::regnamespace FROM pg_class
WHERE relname = 'qbridge_capture' AND relkind = 'r' AND relpersistence = 'p'
  AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT')
ORDER BY oid
