-- Settings for catalog_version.sql. A sequential scan would compare each row with each id, and planning
-- or compiling the query takes longer than running it.
SELECT pg_catalog.set_config('enable_seqscan', 'off', true), pg_catalog.set_config('jit', 'off', true),
       pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true)
