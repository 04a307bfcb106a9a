-- Selects an error text and its fix if the log or the registry is owned by a less privileged role,
-- and using that table would run code: the table has a trigger, a rule, a policy or a child table,
-- or depends on a function, an operator or a type that is not built in.
SELECT concat('table ', c.oid::regclass, ' belongs to role ', relowner::regrole,
              ' and has code that would run with the rights of role ', quote_ident(current_user)),
       concat('run the sync as role ', relowner::regrole, ', or remove what was added to that table')
FROM pg_class c
WHERE c.oid IN (to_regclass({:log}), to_regclass({:registry}))
  AND NOT pg_has_role(relowner, current_user, 'MEMBER')
  AND (relhasrules OR relrowsecurity OR relhassubclass
       OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
       OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND atttypid >= 16384)
       OR EXISTS (SELECT FROM pg_depend part JOIN pg_depend used USING (classid, objid)
                  WHERE part.refclassid = 'pg_class'::regclass AND part.refobjid = c.oid
                    AND part.deptype = 'a' AND used.deptype = 'n'
                    AND used.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)))
LIMIT 1
