-- The oldest other transaction that has a lock on the table or on one of its partitions, writers first.
SELECT CASE WHEN pid IS NULL THEN 'a prepared transaction, which pg_prepared_xacts lists'
            ELSE concat('session ', pid, ' (', concat_ws(', ', usename, nullif(application_name, ''), state), ')') END
FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
WHERE granted AND pid IS DISTINCT FROM pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND relation IN (SELECT to_regclass({:table}) UNION SELECT relid FROM pg_partition_tree(to_regclass({:table})))
ORDER BY mode IN ('AccessShareLock', 'RowShareLock'), pid IS NOT NULL, xact_start LIMIT 1
