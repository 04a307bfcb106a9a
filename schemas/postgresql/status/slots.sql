-- Selects qbridge's replication slots in this database.
-- Columns: name, publication's name, whether that exists, whether the slot is active, wal_status, the
-- server's position, the confirmed position, retained bytes, safe_wal_size, the time in milliseconds
SELECT slot_name, left(slot_name, 24), CAST(EXISTS (SELECT FROM pg_publication WHERE pubname = left(slot_name, 24)) AS integer),
       CAST(active AS integer), CASE WHEN is_lost THEN 'lost' ELSE slot ->> 'wal_status' END,
       server_lsn - '0/0', confirmed_flush_lsn - '0/0',
       CASE WHEN is_lost THEN 0 ELSE greatest(server_lsn - restart_lsn, 0) END, slot ->> 'safe_wal_size',
       -- The transaction began before server_lsn was read.
       CAST(floor(date_part('epoch', now()) * 1000) AS bigint)
FROM (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END
      OFFSET 0) server (server_lsn),
     pg_replication_slots s, to_jsonb(s) slot,
     LATERAL (SELECT slot ->> 'wal_status' = 'lost' OR slot ->> 'invalidation_reason' IS NOT NULL) state (is_lost)
WHERE database = current_database() AND slot_name ~ '^qbridge_wal_[0-9a-f]{12}_[0-9]+$' ORDER BY slot_name
