-- For a table to which table.sql gives the trait "ties".
-- Columns: error text, destructive side effect of a DELETE, traits
WITH RECURSIVE found AS (
    SELECT oid, relkind, relrowsecurity, relhasrules FROM pg_class WHERE oid = CAST({:id} AS oid)
), family AS (
    SELECT oid FROM found
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT (SELECT CASE WHEN c.oid = found.oid THEN 'the relation' ELSE 'part "' || c.relname || '"' END ||
               CASE WHEN c.relkind IN ('v', 'm') THEN ' is a view, not a table'
                    WHEN c.relkind = 'f' THEN ' is a foreign table, which commits independently'
                    ELSE ' is unlogged, so a crash of the server would delete all rows' END
        FROM pg_class c JOIN family USING (oid)
        WHERE c.relkind NOT IN ('r', 'p') OR c.relpersistence <> 'p' LIMIT 1),
       coalesce(
           (SELECT CASE confdeltype WHEN 'c' THEN 'delete rows in "' ELSE 'erase references in "' END
                   || (SELECT relname FROM pg_class WHERE oid = conrelid) || '"'
            FROM pg_constraint JOIN family ON family.oid = confrelid
            WHERE confdeltype IN ('c', 'n', 'd') ORDER BY confdeltype, conrelid LIMIT 1),
           (SELECT 'lose column "' || attname || '" of child table ' || attrelid::regclass
            FROM pg_attribute JOIN family ON family.oid = attrelid
            WHERE attnum > 0 AND NOT attisdropped AND attname NOT IN
                  (SELECT attname FROM pg_attribute WHERE attrelid = found.oid) LIMIT 1)),
       concat_ws(',',
           (SELECT CASE relkind WHEN 'p' THEN 'spread' ELSE 'spread,inherited' END
            FROM family WHERE oid <> found.oid LIMIT 1),
           (SELECT 'triggers' FROM pg_trigger JOIN family ON family.oid = tgrelid
            WHERE NOT tgisinternal OR tgdeferrable LIMIT 1),
           -- A check constraint of the table or of a domain can call a function that reads the table.
           (SELECT 'triggers' FROM pg_constraint k
            JOIN pg_depend ON classid = 'pg_constraint'::regclass AND objid = k.oid
            JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND p.oid = refobjid
            WHERE provolatile <> 'i' AND (conrelid IN (SELECT oid FROM family) OR contypid IN
                  (SELECT atttypid FROM pg_attribute WHERE attrelid = found.oid)) LIMIT 1),
           (SELECT 'fills' FROM pg_trigger JOIN family ON family.oid = tgrelid
            WHERE tgtype & 7 = 7 LIMIT 1),
           -- Any trigger function may return NULL, except one whose every RETURN is of NEW.
           (SELECT 'discards by lookup' FROM pg_trigger JOIN family ON family.oid = tgrelid
            JOIN pg_proc p ON p.oid = tgfoid
            WHERE tgtype & 7 = 7 AND (prosrc !~* '\mreturn\s+new\s*;'
                  OR prosrc ~* '\mreturn\M(?!\s+new\s*;)|\mnew\s*:?=|\minto\s+new\M[^.]') LIMIT 1),
           -- ON CONFLICT accepts no deferrable index, and DO UPDATE accepts no key WITHOUT OVERLAPS.
           -- DO NOTHING would also discard a row that only overlaps another.
           (SELECT 'discards by lookup' FROM pg_index JOIN family ON family.oid = indrelid
            WHERE NOT indimmediate OR indisexclusion LIMIT 1),
           (SELECT 'updates by lookup' FROM pg_index i
            WHERE indrelid = found.oid AND indisunique AND (NOT indimmediate OR indisexclusion)
              AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = i.indrelid AND indisprimary
                                                     AND indexrelid <> i.indexrelid) LIMIT 1),
           CASE WHEN row_security_active(oid) THEN 'row security' END,
           CASE WHEN relhasrules OR row_security_active(oid) OR relkind = 'r' AND EXISTS (
                    SELECT FROM family WHERE oid <> found.oid) THEN 'may be refused' END,
           (SELECT 'notifies' FROM pg_trigger JOIN family ON family.oid = tgrelid
            JOIN pg_proc p ON p.oid = tgfoid WHERE prosrc ~* '\m(pg_)?notify\M' LIMIT 1),
           (SELECT 'other keys' FROM pg_index JOIN family ON family.oid = indrelid
            WHERE indisunique OR indisexclusion GROUP BY indrelid HAVING count(*) > 1 LIMIT 1),
           (SELECT 'referenced' FROM pg_constraint JOIN family ON family.oid = confrelid LIMIT 1),
           CASE WHEN relhasrules THEN 'triggers,fills' END,
           CASE WHEN relrowsecurity OR relhasrules THEN 'no load' END)
FROM found
