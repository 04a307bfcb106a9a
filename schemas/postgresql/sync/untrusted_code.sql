-- Follows a WITH clause that has `code (function_id, context)`. Selects an error text and its fix for
-- each of those functions that is owned by a less privileged role.
SELECT concat(context, ' uses function ', p.oid::regprocedure, ' of role ', proowner::regrole,
              ', which the sync could run with the rights of role ', quote_ident(current_user)),
       concat('run the sync as role ', proowner::regrole, ', or review the function and run: ALTER FUNCTION ',
              p.oid::regprocedure, ' OWNER TO ', quote_ident(current_user))
FROM code JOIN pg_proc p ON p.oid = function_id
WHERE NOT pg_has_role(proowner, current_user, 'MEMBER')
