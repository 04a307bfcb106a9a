-- Selects an error text and its fix if the triggers of a log make writes fail, as after a bulk change of
-- owners or privileges. owner.sql and grants.sql repair that.
WITH routine AS (
    SELECT proname, p.oid, proowner FROM pg_class log JOIN pg_proc p ON pronamespace = relnamespace
    WHERE log.oid = to_regclass({:log}) AND proname IN ('{log_name}_write', '{log_name}_count')
), writer AS (
    SELECT r.oid FROM pg_roles r
    WHERE r.oid >= 16384 AND EXISTS (
        SELECT FROM pg_trigger JOIN routine ON routine.oid = tgfoid
        WHERE has_any_column_privilege(r.oid, tgrelid, 'INSERT, UPDATE') OR has_table_privilege(r.oid, tgrelid, 'DELETE'))
)
SELECT concat('writes fail, since the triggers run as role ', proowner::regrole, ' and ', c.oid::regclass,
              ' belongs to role ', relowner::regrole), 'run the sync once as a superuser'
FROM routine, pg_class c
WHERE proname = '{log_name}_write' AND c.oid IN (to_regclass({:log}), to_regclass({:log} || '_order'))
  AND NOT pg_has_role(proowner, relowner, 'USAGE')
UNION ALL
SELECT concat('writes of role ', role_id::regrole, ' can fail, since it lacks a privilege that the triggers need'),
       concat('run the sync once as role ', proowner::regrole, ' or as a superuser, which grants it again')
FROM routine, to_regclass({:log} || '_last') last_value, LATERAL (
    SELECT writer.oid FROM writer
    WHERE NOT (has_function_privilege('public', routine.oid, 'EXECUTE') AND has_sequence_privilege('public', last_value, 'SELECT'))
      AND NOT (has_function_privilege(writer.oid, routine.oid, 'EXECUTE') AND has_sequence_privilege(writer.oid, last_value, 'SELECT'))
    LIMIT 1) denied (role_id)
WHERE proname = '{log_name}_count'
LIMIT 1
