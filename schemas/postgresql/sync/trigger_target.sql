-- Selects the location of the log that the table's triggers write to, in the format of schema.sql.
SELECT quote_ident(nspname::text)
FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN pg_namespace n ON n.oid = pronamespace
WHERE tgrelid = to_regclass({:table}) AND proname = '{log_name}_write' LIMIT 1
