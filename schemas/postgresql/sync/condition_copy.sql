-- Starts the check of --where, in a transaction that is rolled back. See capture/condition.c.
SET LOCAL search_path = pg_catalog, pg_temp

CREATE TEMPORARY TABLE {quoted_name} (LIKE {table})
