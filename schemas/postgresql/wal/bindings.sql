-- Selects 0 if the database may have a replica, and otherwise the flushed position of the log.
SELECT CASE WHEN EXISTS (SELECT FROM pg_class WHERE relname = 'qbridge_binding') THEN 0
            ELSE pg_current_wal_flush_lsn() - '0/0' END
