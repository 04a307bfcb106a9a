-- Columns: identity, history, maximum prepared branches, error text, role, warning, maximum statement
-- size, traits, timeout in milliseconds after which the server may terminate a transaction's session
SELECT 'postgresql:' || (SELECT system_identifier FROM pg_control_system()) || ':' ||
           (SELECT oid FROM pg_database WHERE datname = current_database()),
       CASE WHEN is_standby THEN ''
            ELSE 'timeline ' || left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
       current_setting('max_prepared_transactions'),
       CASE WHEN {writes} AND is_standby THEN 'the server is a read-only standby'
            WHEN {writes} AND current_setting('transaction_read_only') = 'on'
            THEN 'transactions are read-only here; turn off default_transaction_read_only for this role'
            WHEN current_setting('server_version_num')::int < 120000
            THEN 'the server is older than PostgreSQL 12'
            WHEN length(CAST({:probe} AS text)) > 1 AND current_setting('server_encoding') = 'UTF8'
            THEN 'the ODBC driver does not pass text on as UTF-8' END,
       quote_ident(current_user),
       CASE WHEN current_setting('fsync') = 'off'
            THEN 'fsync is off, so a power failure could undo commits or damage the database' END,
       NULL,
       concat_ws(',', CASE WHEN is_standby THEN 'standby' END,
                 CASE WHEN current_setting('synchronous_standby_names') <> '' THEN 'replicated' END),
       CAST(1000 * date_part('epoch', least(
           CAST(nullif(current_setting('transaction_timeout', true), '0') AS interval),
           CAST(nullif(current_setting('idle_in_transaction_session_timeout'), '0') AS interval))) AS bigint)
-- Evaluated once, since a promotion can finish during this query. The transaction then stays read-only.
FROM (SELECT pg_is_in_recovery() OR (current_setting('transaction_read_only') = 'on'
             AND current_setting('default_transaction_read_only') = 'off') AS is_standby OFFSET 0) server
