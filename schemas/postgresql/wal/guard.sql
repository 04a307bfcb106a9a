-- Installs an event trigger that rejects DDL after which PostgreSQL would fail the updates and deletes
-- of a published table. Does nothing unless the role may create an event trigger. All syncs of the
-- database share the trigger, which drops itself with their last publication, since the role that
-- removes a sync may have no right to. Every role's DDL runs the function, so that is in a schema
-- which no other role can alter.
DO $install$ BEGIN
    DROP FUNCTION IF EXISTS qbridge_wal_guard.check_ddl() CASCADE;
    DROP SCHEMA IF EXISTS qbridge_wal_guard;
    CREATE SCHEMA qbridge_wal_guard;
    CREATE FUNCTION qbridge_wal_guard.check_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $function$
    DECLARE
        relation_ids oid[];
        publication_ids oid[];
        conflict record;
    BEGIN
        IF tg_tag = 'DROP PUBLICATION' THEN
            IF NOT EXISTS (SELECT FROM pg_publication WHERE starts_with(pubname, 'qbridge_wal_')) THEN
                BEGIN
                    DROP EVENT TRIGGER qbridge_wal_guard;
                    DROP FUNCTION qbridge_wal_guard.check_ddl();
                    DROP SCHEMA qbridge_wal_guard;
                -- An administrator has altered these objects, or another transaction has dropped them.
                EXCEPTION WHEN OTHERS THEN NULL;
                END;
            END IF;
            RETURN;
        END IF;
        IF current_setting('qbridge.check_ddl', true) = 'off' THEN
            RETURN;
        END IF;
        -- The altered relations with their partitions, and the altered publications.
        WITH RECURSIVE command AS (
            SELECT classid, objid FROM pg_event_trigger_ddl_commands()
        ), altered (oid) AS (
            SELECT objid FROM command WHERE classid = 'pg_class'::regclass
            UNION SELECT prrelid FROM command JOIN pg_publication_rel r ON classid = r.tableoid AND objid = r.oid
            UNION SELECT inhrelid FROM altered JOIN pg_inherits ON inhparent = altered.oid
        )
        SELECT ARRAY(TABLE altered), ARRAY(
            SELECT objid FROM command WHERE classid = 'pg_publication'::regclass
            UNION SELECT pnpubid FROM command JOIN pg_publication_namespace n ON classid = n.tableoid AND objid = n.oid)
        INTO relation_ids, publication_ids;
        IF cardinality(publication_ids) = 0
           AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = ANY (relation_ids)) THEN
            RETURN;
        END IF;
        WITH published AS (
            SELECT oid, relreplident FROM pg_class WHERE oid = ANY (ARRAY(
                SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
                WHERE starts_with(pubname, 'qbridge_wal_') AND (pubupdate OR pubdelete)
                  AND (prrelid = ANY (relation_ids) OR cardinality(publication_ids) > 0)))
        ), relation AS (
            SELECT oid FROM published WHERE relreplident = 'f'
        ), {write_conflicts}
        SELECT oid::regclass AS name, problem, fix FROM write_conflict
        WHERE oid = ANY (relation_ids) OR publication_id = ANY (publication_ids)
        UNION ALL
        SELECT oid, 'without a replica identity its updates and deletes would fail',
               'keep REPLICA IDENTITY FULL, or use --capture triggers'
        FROM published WHERE oid = ANY (relation_ids) AND relreplident <> 'f' AND NOT EXISTS (
            SELECT FROM pg_index WHERE indrelid = published.oid AND indimmediate AND indisvalid
              AND (indisreplident OR (indisprimary AND relreplident = 'd')))
        LIMIT 1 INTO conflict;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('table %s is synced by qbridge with --capture wal: %s', conflict.name, conflict.problem),
                HINT = conflict.fix || ' in the sync''s command first';
        END IF;
    END $function$;
    CREATE EVENT TRIGGER qbridge_wal_guard ON ddl_command_end
    WHEN tag IN ('ALTER TABLE', 'CREATE PUBLICATION', 'ALTER PUBLICATION', 'DROP PUBLICATION')
    EXECUTE FUNCTION qbridge_wal_guard.check_ddl();
    ALTER EVENT TRIGGER qbridge_wal_guard ENABLE ALWAYS;
-- In the other two cases, a concurrent sync has installed the trigger.
EXCEPTION WHEN insufficient_privilege OR duplicate_schema OR unique_violation THEN NULL;
END $install$
