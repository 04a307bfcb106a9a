-- The rows that this session has written to the application's tables. Without track_counts this stays 0,
-- which fails the check. TRUNCATE and DDL count no row, so their locks are added.
SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_user_tables WHERE NOT starts_with(relname, 'qbridge_')
UNION ALL
SELECT count(*) << 40 FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
