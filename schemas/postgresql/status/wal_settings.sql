-- Columns: max_wal_size in bytes, whether a slot may retain any amount of WAL, and if the server has
-- failover slots but does not wait for its standbys: their slots' names, or '' if they have no slot
SELECT pg_size_bytes(current_setting('max_wal_size')),
       CAST(current_setting('max_slot_wal_keep_size', true) = '-1' AS integer),
       CASE WHEN current_setting('synchronized_standby_slots', true) = '' THEN (
           SELECT coalesce(string_agg(slot_name::text, ', ' ORDER BY slot_name), '')
           FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)
           LEFT JOIN pg_replication_slots ON active_pid = pid
           WHERE a.datid IS NULL AND r.application_name NOT IN ('pg_basebackup', 'pg_receivewal')
           HAVING count(*) > 0) END
