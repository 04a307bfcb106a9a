-- Changes with the table's columns and indexes, and with the functions that a condition can call. Selects
-- no row if the table is unlogged or has children that are not partitions, since its description then fails.
SELECT concat(c.oid, ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
              ARRAY(SELECT xmin FROM pg_index WHERE indrelid = c.oid ORDER BY indexrelid), relfilenode,
              ARRAY(SELECT xmin FROM pg_proc WHERE oid >= 16384 AND provolatile = 'i'
                                               AND NOT starts_with(proname::text, 'qbridge_log_') ORDER BY oid))
FROM pg_class c
WHERE oid = to_regclass({:table}) AND relpersistence = 'p'
  AND (relkind = 'p' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid))
