-- Creating a slot waits for other transactions, and decoding a large transaction takes any time.
SELECT set_config(name, '0', false) FROM pg_settings
WHERE name IN ('lock_timeout', 'statement_timeout', 'transaction_timeout', 'idle_session_timeout')
UNION ALL
-- A transaction that exceeds this limit is written to disk and read back, which nearly doubles the
-- server's work for it. A value that was configured is kept. shared_buffers indicates the server's size.
SELECT set_config(name, concat(least(262144, greatest(setting::bigint, pg_size_bytes(current_setting('shared_buffers')) / 1024))), false)
FROM pg_settings WHERE name = 'logical_decoding_work_mem' AND source = 'default'
