-- Selects the log's schema, unless a trigger specifies another: a schema with a log that this role can
-- use, or else the current schema, or else one with a registry. Also selects whether any other schema
-- has a log with the same name, or the trigger function of one that was dropped.
WITH log AS (
    SELECT c.oid, nspname, relnamespace FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = '{log_name}' AND relkind = 'r' AND relpersistence = 'p'
), chosen AS (
    SELECT coalesce((SELECT nspname FROM log
                     WHERE nspname = current_schema()
                        OR (has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'DELETE'))
                     ORDER BY nspname = current_schema() DESC, oid LIMIT 1), current_schema(),
                    (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                     WHERE relname = 'qbridge_capture' AND has_table_privilege(c.oid, 'DELETE') ORDER BY c.oid LIMIT 1)) AS name
)
SELECT quote_ident(name::text),
       CAST(EXISTS (SELECT FROM log WHERE nspname IS DISTINCT FROM name)
            OR EXISTS (SELECT FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
                       WHERE proname = '{log_name}_write' AND nspname IS DISTINCT FROM name) AS integer)
FROM chosen
