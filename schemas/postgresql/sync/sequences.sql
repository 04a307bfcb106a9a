-- The sequences of a schema that the role may read, except those whose values an identity or serial column has.
-- Columns: name, an expression for the last value
SELECT relname::text, 'pg_catalog.pg_sequence_last_value(' || c.oid || '::pg_catalog.regclass)'
FROM pg_catalog.pg_sequence JOIN pg_catalog.pg_class c ON c.oid = seqrelid
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE nspname = CAST({:schema} AS name) AND NOT seqcycle AND relname !~ '^qbridge_'
  AND pg_catalog.has_sequence_privilege(seqrelid, 'SELECT, USAGE')
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend
                  WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = seqrelid
                    AND (deptype IN ('i', 'e') OR deptype = 'a' AND EXISTS (
                        SELECT FROM pg_catalog.pg_attrdef
                        JOIN pg_catalog.pg_attribute ON attrelid = adrelid AND attnum = adnum
                        WHERE adrelid = refobjid AND adnum = refobjsubid
                          AND atttypid = ANY (ARRAY['int2', 'int4', 'int8', 'numeric']::pg_catalog.regtype[])
                          AND pg_catalog.pg_get_expr(adbin, 0) =
                              pg_catalog.format('nextval(%L::regclass)', seqrelid::pg_catalog.regclass))))
ORDER BY relname
