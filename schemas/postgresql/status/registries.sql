-- Selects the quoted schema of each registry.
SELECT quote_ident(nspname::text) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relname = 'qbridge_capture' AND relkind = 'r' AND relpersistence <> 't' ORDER BY nspname
