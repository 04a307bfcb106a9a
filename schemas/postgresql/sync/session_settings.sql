-- Runs after the table names are resolved. Otherwise a built-in name could resolve to another role's
-- overload. Planning a catalog query again for each table takes longer than running it.
SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', false),
       pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', false)
