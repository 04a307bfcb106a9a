-- Selects the objects that syncs have installed, in an order in which they can be dropped.
-- Columns: the registry's quoted schema or NULL for any, the object's name from "qbridge_" on, the
-- statement that drops the object, whether dropping the log's functions drops the object too
SELECT quote_ident(nspname::text), name, statement, CAST(rank = 1 AS integer) FROM (
    SELECT 1, pronamespace, ltrim(tgname::text, '!'), format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgname ~ '^!+qbridge_log_[0-9a-f]{12}_[0-9a-f]{12}' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_trigger'::regclass AND objid = t.oid AND deptype = 'P')
    UNION ALL
    SELECT 2, pronamespace, substring(proname::text FROM '^qbridge_log_[0-9a-f]{12}(?:_[0-9a-f]{12})?'),
           concat('DROP FUNCTION IF EXISTS ', string_agg(oid::regprocedure::text, ', '), ' CASCADE')
    FROM pg_proc WHERE proname ~ '^qbridge_log_[0-9a-f]{12}_' GROUP BY 2, 3
    UNION ALL
    SELECT CASE relkind WHEN 'r' THEN 3 ELSE 4 END, relnamespace, left(relname::text, 24),
           concat('DROP ', CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'SEQUENCE' END, ' IF EXISTS ',
                  string_agg(oid::regclass::text, ', '))
    FROM pg_class WHERE relname ~ '^qbridge_log_[0-9a-f]{12}(_order|_last)?$' AND relkind IN ('r', 'S')
      AND relpersistence <> 't'
    GROUP BY relkind, 2, 3
    UNION ALL
    -- A slot is active while it is being created.
    SELECT 5, NULL, pubname::text, format('DROP PUBLICATION %I', pubname) FROM pg_publication
    WHERE pubname ~ '^qbridge_wal_[0-9a-f]{12}$' AND NOT EXISTS (
        SELECT FROM pg_replication_slots WHERE left(slot_name, 24) = pubname AND database = current_database() AND active)
) object (rank, schema_id, name, statement) LEFT JOIN pg_namespace n ON n.oid = schema_id
ORDER BY rank, nspname, name
