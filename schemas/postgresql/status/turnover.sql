-- On PostgreSQL 15 or later, selects how many changes the log {log_name} in {schema} has received, if
-- that is at least 100,000 a day. The tables' own counts exclude the rows of a snapshot, and the log's
-- count the writes that preceded the sync. Statistics that were never reset are taken to be as old as
-- the server's uptime.
SELECT change_count
FROM pg_class log, LATERAL (
    SELECT least(pg_stat_get_tuples_inserted(log.oid),
                 coalesce(sum(pg_stat_get_tuples_inserted(tgrelid) + pg_stat_get_tuples_updated(tgrelid)
                              + pg_stat_get_tuples_deleted(tgrelid)), 0)) AS change_count
    FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgname ~ '^!{log_name}_[0-9a-f]{12}$' AND pronamespace = relnamespace) changes
WHERE relname = '{log_name}' AND relnamespace = to_regnamespace({:schema})
  AND current_setting('server_version_num')::integer >= 150000
  AND change_count >= 100000 * greatest(1, date_part('epoch', now() - coalesce(
          (SELECT stats_reset FROM pg_stat_database WHERE datname = current_database()), pg_postmaster_start_time())) / 86400)
