-- Revokes the privileges on the log from each role that cannot read the entire table. GRANT ON ALL
-- TABLES can leave such privileges.
DO $qbridge$ DECLARE
    source CONSTANT regclass := E'{table_literal}';
    change_log CONSTANT regclass := to_regclass(E'{log_literal}');
    role_name text;
BEGIN
    FOR role_name IN
        SELECT DISTINCT coalesce(quote_ident(rolname::text), 'PUBLIC')
        FROM pg_class log, aclexplode(relacl) LEFT JOIN pg_roles r ON r.oid = grantee, pg_class c
        WHERE log.oid = change_log AND c.oid = source AND grantee <> log.relowner
          AND pg_has_role(log.relowner, 'USAGE')
          AND (r.oid IS NULL OR NOT has_table_privilege(r.oid, c.oid, 'SELECT')
               OR (c.relrowsecurity AND NOT rolbypassrls
                   AND (c.relforcerowsecurity OR NOT pg_has_role(r.oid, c.relowner, 'USAGE'))))
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', change_log, role_name);
    END LOOP;
END $qbridge$
