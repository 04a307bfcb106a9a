-- Selects an error text and its fix if the log would expose, to this role or to the log's owner, a
-- value that the role cannot select from the table. The log's owner also owns functions that run as the
-- table's writers.
SELECT problem, fix
FROM pg_class c, pg_roles r, LATERAL (
    SELECT concat('row-level security applies to role ', r.oid::regrole, ', so a snapshot would omit rows',
                  ' and the change log would reveal rows that the role cannot read'),
           concat('run: ALTER ROLE ', r.oid::regrole, ' BYPASSRLS, or sync as the table''s owner',
                  ' without FORCE ROW LEVEL SECURITY')
    WHERE relrowsecurity AND NOT (rolsuper OR rolbypassrls)
      AND (relforcerowsecurity OR NOT pg_has_role(r.oid, relowner, 'USAGE'))
    UNION ALL
    SELECT concat('the change log would reveal column "', attname, '" to role ', r.oid::regrole,
                  ', which cannot read the table'),
           concat('run: GRANT SELECT ON ', c.oid::regclass, ' TO ', r.oid::regrole)
    FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
      AND NOT has_column_privilege(r.oid, c.oid, attnum, 'SELECT')
    UNION ALL
    SELECT concat('role ', r.oid::regrole, ' would own the trigger functions, and does not own the table'),
           concat('sync the table as role ', relowner::regrole, ' or as a superuser, to a queue that role ',
                  r.oid::regrole, ' does not sync to')
    WHERE r.oid = coalesce((SELECT relowner FROM pg_class WHERE oid = to_regclass({:log})), r.oid)
      AND NOT pg_has_role(r.oid, relowner, 'USAGE')
      AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = CAST('!' || {:trigger} AS name))
) refusal (problem, fix)
WHERE c.oid = to_regclass({:table})
  AND (rolname = current_user OR r.oid = (SELECT relowner FROM pg_class WHERE oid = to_regclass({:log})))
LIMIT 1
