-- A counter of the rows that this session has deleted, in any table and by any statement or routine.
SELECT coalesce(sum(pg_stat_get_xact_tuples_deleted(oid)), 0) FROM pg_class
WHERE relkind = 'r' AND relpersistence <> 't' AND relname !~ '^qbridge_'
  AND (oid >= 16384 OR relname = 'pg_largeobject_metadata')
