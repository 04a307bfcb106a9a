DROP TRIGGER IF EXISTS "!{trigger}" ON {table}

DROP TRIGGER IF EXISTS "!{trigger}_t" ON {table}

DROP TRIGGER IF EXISTS "!!{trigger}" ON {table}

DROP TRIGGER IF EXISTS "!!{trigger}_d" ON {table}

DROP TRIGGER IF EXISTS "!!{trigger}_m" ON {table}

DROP TRIGGER IF EXISTS "!!{trigger}_t" ON {table}

-- Triggers fire in the order of their names, so _note() precedes _write(), which logs a row before
-- another trigger changes the row again. The setting has a short name, since each row looks the name
-- up six times, and _write() takes the capture from its end.
-- A table that is restored from a dump has another OID than the one in the arguments.
DO $qbridge$ DECLARE
    source CONSTANT regclass := E'{table_literal}';
    change_log CONSTANT text := E'{log_literal}';
    setting CONSTANT text := 'qb.t' || left(encode(sha256('{trigger}'), 'hex'), 8) || '{capture}';
    table_owner CONSTANT regrole := relowner FROM pg_class WHERE oid = source;
    match_function CONSTANT text := change_log || substr('{trigger}', length('{log_name}') + 1) || '_match';
    has_condition CONSTANT boolean := E'{condition_literal}' <> 'TRUE';
    arguments CONSTANT text := format('%L, %L, %L', '{capture}', E'{shape}', source::oid);
BEGIN
    EXECUTE format('CREATE TRIGGER "!!{trigger}" AFTER INSERT OR UPDATE ON %s FOR EACH ROW'
                   ' WHEN (%s_count(%L::text, false, NEW.tableoid, NEW.ctid)) EXECUTE FUNCTION %2$s_note()',
                   source, change_log, setting);
    EXECUTE format('CREATE TRIGGER "!!{trigger}_d" AFTER DELETE ON %s FOR EACH ROW'
                   ' WHEN (%s_count(%L::text, true, OLD.tableoid, OLD.ctid)) EXECUTE FUNCTION %2$s_note()',
                   source, change_log, setting);
    EXECUTE format('CREATE TRIGGER "!!{trigger}_t" AFTER TRUNCATE ON %s EXECUTE FUNCTION %s_note()', source, change_log);
    EXECUTE format('CREATE TRIGGER "!{trigger}" AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW'
                   ' EXECUTE FUNCTION %s_write(%s, %L, %L%s)', source, change_log, arguments, setting, E'{key_names}',
                   CASE WHEN has_condition THEN format(', %L', 'match_' || setting) END);
    EXECUTE format('CREATE TRIGGER "!{trigger}_t" AFTER TRUNCATE ON %s EXECUTE FUNCTION %s_write(%s)',
                   source, change_log, arguments);
    EXECUTE format('DROP FUNCTION IF EXISTS %s() CASCADE', match_function);
    IF NOT has_condition THEN
        RETURN;
    END IF;
    -- _match() tells _write() whether OLD and NEW meet the condition, as in "ft", or "" after an error.
    -- The condition is only text in its body, so the table's columns can still be altered. An altered
    -- column could make the condition run any code of the table's owner, so that role owns _match().
    EXECUTE format('CREATE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER'
                   ' SET search_path = pg_catalog, pg_temp SET IntervalStyle = iso_8601 SET DateStyle = ISO'
                   ' SET extra_float_digits = 3 SET bytea_output = hex SET quote_all_identifiers = off AS %L', match_function, format('
#variable_conflict use_column
BEGIN
    BEGIN
        PERFORM set_config(TG_ARGV[0], concat(EXISTS (SELECT FROM (SELECT OLD.* WHERE TG_OP <> ''INSERT'' OFFSET 0) qbridge WHERE %1$s),
                                              EXISTS (SELECT FROM (SELECT NEW.* WHERE TG_OP <> ''DELETE'' OFFSET 0) qbridge WHERE %1$s)), true);
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        PERFORM set_config(TG_ARGV[0], '''', true);
    END;
    RETURN NULL;
END', E'{condition_literal}'));
    EXECUTE format('ALTER FUNCTION %s() OWNER TO %s', match_function, table_owner);
    EXECUTE format('REVOKE ALL ON FUNCTION %s() FROM %s CASCADE', match_function, concat_ws(', ', 'PUBLIC', (
        SELECT string_agg(grantee::regrole::text, ', ') FROM pg_proc, aclexplode(proacl)
        WHERE oid = match_function::regproc AND grantee NOT IN (0, proowner))));
    EXECUTE format('CREATE TRIGGER "!!{trigger}_m" AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW'
                   ' EXECUTE FUNCTION %s(%L)', source, match_function, 'match_' || setting);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER "!!{trigger}_m"', source);
END $qbridge$

-- The triggers must also fire in a replication session.
ALTER TABLE {table} ENABLE ALWAYS TRIGGER "!{trigger}", ENABLE ALWAYS TRIGGER "!{trigger}_t",
    ENABLE ALWAYS TRIGGER "!!{trigger}", ENABLE ALWAYS TRIGGER "!!{trigger}_d", ENABLE ALWAYS TRIGGER "!!{trigger}_t"
