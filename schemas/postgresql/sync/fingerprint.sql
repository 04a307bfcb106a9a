-- Changes when a column is altered or replaced, even by one of the same name and type, and when a
-- partition is attached, detached or truncated. The marks before the semicolon are for the columns
-- that could be the key, for the partitions, and for the key's constraint or index. While that was
-- dropped, two rows may have had the same key.
SELECT concat(string_agg(attnum || ':' || a.xmin, ',' ORDER BY attnum) FILTER (WHERE EXISTS (
                  SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND attnum = ANY (indkey)
                    AND (indisprimary OR NOT EXISTS (
                        SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary)))),
              (WITH RECURSIVE part AS (
                   SELECT CAST(to_regclass({:table}) AS oid) AS oid, CAST(NULL AS text) AS attached
                   UNION ALL
                   SELECT inhrelid, CAST(i.xmin AS text) FROM pg_inherits i JOIN part ON inhparent = part.oid)
               SELECT string_agg(',' || (SELECT relfilenode FROM pg_class WHERE oid = part.oid) || '@' || attached,
                                 '' ORDER BY oid)
               FROM part),
              (SELECT ',#' || coalesce((SELECT oid FROM pg_constraint
                                        WHERE conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u')), indexrelid)
               FROM pg_index
               WHERE indrelid = to_regclass({:table}) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
                 AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND NOT attnotnull
                                                            AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
               ORDER BY indisprimary DESC, indnkeyatts, indexrelid LIMIT 1),
              ';', array_agg(a.xmin ORDER BY attnum))
FROM pg_attribute a WHERE attrelid = to_regclass({:table}) AND attnum > 0
