-- Marks for the definitions that change the text of stored values without altering the table: enum
-- labels and attributes of composite types. The marks of the key precede the semicolon. The result is
-- NULL if every type is built in.
{type_tree}
SELECT CASE WHEN count(*) > 0 THEN concat(string_agg(mark, ',' ORDER BY mark) FILTER (WHERE in_key), ';',
                                          string_agg(mark, ',' ORDER BY mark) FILTER (WHERE NOT in_key)) END
FROM type_tree JOIN pg_type t USING (oid), LATERAL (
    SELECT concat_ws('/', t.oid, (SELECT string_agg(xmin::text, '/' ORDER BY attnum) FROM pg_attribute
                                  WHERE attrelid = typrelid AND attnum > 0))
    UNION ALL SELECT concat(e.oid, ':', e.xmin) FROM pg_enum e WHERE enumtypid = t.oid) marks (mark)
