-- Revokes every privilege on the tables and sequences in {relations}, and on the functions in
-- {functions}, from all roles but the owner. ALTER DEFAULT PRIVILEGES grants them at creation.
-- A role that owns a change log keeps its privileges on the qbridge_capture table in that log's
-- schema. The owner of a partitioned table keeps its privileges on the trigger functions, as needed
-- to add a partition.
DO $qbridge$ DECLARE
    privilege record;
BEGIN
    FOR privilege IN
        SELECT 'TABLE' AS kind, c.oid::regclass::text AS object, grantee
        FROM pg_class c, aclexplode(relacl)
        WHERE c.oid = ANY (ARRAY[{relations}]::text[]::regclass[]) AND grantee <> relowner
          AND NOT (relname = 'qbridge_capture' AND EXISTS (
              SELECT FROM pg_class log WHERE log.relnamespace = c.relnamespace
                AND log.relowner = grantee AND starts_with(log.relname::text, 'qbridge_log_')))
          AND pg_has_role(relowner, 'USAGE')
        UNION
        SELECT 'FUNCTION', p.oid::regprocedure::text, grantee
        FROM pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner)))
        WHERE p.oid = ANY (ARRAY[{functions}]::text[]::regproc[]) AND grantee <> proowner
          AND NOT EXISTS (SELECT FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
                          WHERE tgfoid = p.oid AND relkind = 'p' AND relowner = grantee)
    LOOP
        EXECUTE concat('REVOKE ALL ON ', privilege.kind, ' ', privilege.object, ' FROM ',
                       CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
                       ' CASCADE');
    END LOOP;
END $qbridge$
