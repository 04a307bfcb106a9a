-- Describes the publication {log_name} and the slot {slot}, in any version of PostgreSQL.
-- Columns: the publication's version, the registry's schema, the slot's confirmed position, whether the
-- slot is unusable
SELECT p.oid || ':' || p.xmin, obj_description(p.oid, 'pg_publication'),
       CASE WHEN slot_name IS NOT NULL THEN coalesce(confirmed_flush_lsn - '0/0', 0) END,
       CAST(plugin <> 'pgoutput' OR to_jsonb(s) ->> 'wal_status' = 'lost'
            OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS integer)
FROM (SELECT) server LEFT JOIN pg_publication p ON pubname = '{log_name}'
LEFT JOIN pg_replication_slots s ON slot_name = '{slot}'
