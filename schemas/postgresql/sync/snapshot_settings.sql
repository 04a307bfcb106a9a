-- Settings for a transaction that reads the table. No policy may hide a row, and no check may be
-- evaluated. No name may resolve to another role's operator, so the search path covers only the key's
-- operator classes.
SELECT pg_catalog.set_config('row_security', 'off', true), pg_catalog.set_config('constraint_exclusion', 'off', true),
       pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', 'pg_catalog', (
           SELECT pg_catalog.string_agg(DISTINCT pg_catalog.quote_ident(nspname::text), ', ')
           FROM pg_catalog.pg_index JOIN pg_catalog.pg_opclass o ON o.oid = ANY (indclass)
           JOIN pg_catalog.pg_namespace n ON n.oid = opcnamespace
           WHERE indrelid = pg_catalog.to_regclass({:table})::oid AND indisunique), 'pg_temp'), true)
