-- Selects why a job cannot run an INSERT, UPDATE or DELETE on a table correctly. Columns: cause, fix
WITH target AS (
    SELECT oid, relkind, CAST({:command} AS text) AS command FROM pg_class WHERE oid = CAST({:id} AS oid)
), policy AS (
    SELECT command, polpermissive, pg_get_expr(polqual, polrelid) AS test
    FROM pg_policy
    JOIN (VALUES ('r', 'SELECT'), ('a', 'INSERT'), ('w', 'UPDATE'), ('d', 'DELETE')) commands (code, command)
        ON polcmd::text IN (code, '*')
    WHERE polrelid = CAST({:id} AS oid) AND (0 = ANY (polroles) OR EXISTS (
        SELECT FROM unnest(polroles) grantee WHERE pg_has_role(nullif(grantee, 0), 'USAGE')))
)
SELECT format('rule "%s" replaces each %s with another statement', rulename, command),
       'drop the rule, or use the table that the rule redirects to'
FROM target JOIN pg_rewrite ON ev_class = target.oid
WHERE is_instead AND ev_enabled IN ('O', 'A')
  AND ev_type::text = CASE command WHEN 'UPDATE' THEN '2' WHEN 'INSERT' THEN '3' ELSE '4' END
UNION ALL
SELECT format('trigger "%s" routes rows to child tables, so no INSERT shows that the row was stored', tgname),
       'take into a child table, or use declarative partitioning'
FROM target JOIN pg_trigger ON tgrelid = target.oid JOIN pg_proc p ON p.oid = tgfoid
WHERE command = 'INSERT' AND relkind = 'r' AND tgtype & 7 = 7 AND tgenabled IN ('O', 'A')
  AND prosrc ~* '\mreturn\s+null\M' AND prosrc ~* '\minsert\s+into\M'
  AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = target.oid)
UNION ALL
SELECT format('row-level security gives role %I no policy to INSERT', current_user),
       'create such a policy, or use a role with BYPASSRLS'
FROM target
WHERE command = 'INSERT' AND row_security_active(oid)
  AND NOT EXISTS (SELECT FROM policy WHERE command = 'INSERT' AND polpermissive)
UNION ALL
-- Locking a row applies the UPDATE policy, and a row that fails the policy is silently omitted.
SELECT format('row-level security lets role %I read rows that the role may not %s, which would be skipped',
              current_user, CASE needed WHEN 'UPDATE' THEN 'lock (that needs a policy for UPDATE)' ELSE 'DELETE' END),
       format('create a policy FOR %s with the condition of the SELECT policy, or use a role with BYPASSRLS', needed)
FROM target, unnest(ARRAY['UPDATE', command]) needed
WHERE target.command <> 'INSERT' AND row_security_active(oid) AND (
    EXISTS (SELECT FROM policy readable WHERE command = 'SELECT' AND polpermissive AND NOT EXISTS (
        SELECT FROM policy WHERE command = needed AND polpermissive AND test IN (readable.test, 'true')))
    OR EXISTS (SELECT FROM policy restriction
               WHERE command = needed AND NOT polpermissive AND test <> 'true' AND NOT EXISTS (
        SELECT FROM policy WHERE command = 'SELECT' AND NOT polpermissive AND test = restriction.test)))
