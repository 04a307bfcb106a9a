-- Each column of each foreign key that references the table or one of its partitions, in order.
-- Columns: key's id, child's quoted name, child's name, ON DELETE action, whether an index starts with the
-- column, child's column, table's column or NULL if the key does not identify one row of the table,
-- equality operator, collation
WITH RECURSIVE family AS (
    SELECT CAST({:id} AS oid) AS oid
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT k.oid::text, quote_ident(n.nspname) || '.' || quote_ident(c.relname), c.relname::text,
       CASE WHEN confdeltype = 'c' THEN 'CASCADE' WHEN confdeltype IN ('n', 'd') THEN 'SET' END,
       CAST(EXISTS (SELECT FROM pg_index WHERE indrelid = conrelid AND indkey[0] = child.attnum) AS integer),
       child.attname::text,
       CASE WHEN confrelid = CAST({:id} AS oid) AND o.oprname = '=' THEN parent.attname::text END,
       format('OPERATOR(%s.%s)', CAST(o.oprnamespace AS regnamespace), o.oprname),
       (SELECT format('%s.%I', CAST(collnamespace AS regnamespace), collname) FROM pg_collation
        WHERE oid = parent.attcollation AND oid <> child.attcollation)
FROM pg_constraint k
JOIN pg_class c ON c.oid = conrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN generate_subscripts(conkey, 1) part
JOIN pg_attribute child ON child.attrelid = conrelid AND child.attnum = conkey[part]
JOIN pg_attribute parent ON parent.attrelid = confrelid AND parent.attnum = confkey[part]
JOIN pg_operator o ON o.oid = conpfeqop[part]
WHERE contype = 'f' AND confrelid IN (SELECT oid FROM family)
  AND NOT EXISTS (SELECT FROM pg_constraint top
                  WHERE top.oid = k.conparentid AND top.confrelid IN (SELECT oid FROM family))
ORDER BY k.oid, part
