-- Selects an error text and its fix if the log was renamed, or moved away from its functions and its
-- registry. The body of _write() has the log's OID, and a renamed log keeps the name of its index.
SELECT concat('the change log was renamed or moved to ', current_name, ', so its triggers log no change'),
       CASE WHEN c.relnamespace <> pronamespace
            THEN format('run: ALTER TABLE %s SET SCHEMA %s', current_name, pronamespace::regnamespace)
            ELSE format('run: ALTER TABLE %s RENAME TO {log_name}', current_name) END
FROM pg_class key_index JOIN pg_index ON indexrelid = key_index.oid JOIN pg_class c ON c.oid = indrelid
JOIN pg_proc ON proname = '{log_name}_write' AND proowner = c.relowner,
     concat(c.relnamespace::regnamespace, '.', quote_ident(c.relname::text)) current_name
WHERE key_index.relname = '{log_name}_pkey' AND strpos(prosrc, quote_literal(c.oid::text)) > 0
  AND (c.relnamespace <> pronamespace OR c.relname <> '{log_name}') AND pg_has_role(c.relowner, 'USAGE')
LIMIT 1
