-- Follows sync/snapshot_settings.sql in each transaction. The policies, if any, have been checked to
-- hide no row. The search path keeps the key's operators first.
SELECT pg_catalog.set_config('transaction_read_only', 'on', true), pg_catalog.set_config('row_security', 'on', true),
       pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', pg_catalog.current_setting('search_path'),
                                                                 NULLIF(CAST({:search_path} AS text), '')), true)
