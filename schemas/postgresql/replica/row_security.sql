-- Selects the first command whose rows the table's policies could restrict for this role. A command
-- is unrestricted if one permissive policy, and every restrictive policy, is the constant true.
SELECT command.name
FROM (VALUES (1, 'r', 'SELECT'), (2, 'a', 'INSERT'), (3, 'w', 'UPDATE'), (4, 'd', 'DELETE'))
         AS command (ordinal, code, name)
WHERE row_security_active(CAST({:id} AS oid)) AND NOT (
    SELECT coalesce(bool_or(polpermissive AND is_true) AND bool_and(polpermissive OR is_true), false)
    FROM (SELECT polpermissive,
                 coalesce((command.code = 'a' OR pg_get_expr(polqual, polrelid) = 'true')
                          AND (command.code IN ('r', 'd')
                               OR pg_get_expr(coalesce(polwithcheck, polqual), polrelid) = 'true'),
                          false) AS is_true
          FROM pg_policy
          WHERE polrelid = CAST({:id} AS oid) AND CAST(polcmd AS text) IN ('*', command.code)
            AND EXISTS (SELECT FROM unnest(polroles) AS role (id)
                        WHERE CASE WHEN id = 0 THEN true ELSE pg_has_role(id, 'USAGE') END)) policy)
ORDER BY command.ordinal LIMIT 1
