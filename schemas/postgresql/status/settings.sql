-- Starts each transaction. Another role's overload of a built-in name must not be resolved.
SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true),
       pg_catalog.set_config('transaction_read_only', 'on', true),
       pg_catalog.set_config('lock_timeout', '5s', true), pg_catalog.set_config('jit', 'off', true)
