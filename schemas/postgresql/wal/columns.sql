-- Columns: name, the name as pg_get_expr() writes it, COLLATE clause, the expression of a generated
-- column that the stream omits, and why that expression might not give the stored value
SELECT attname, quote_ident(attname), coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''),
       CASE WHEN d.oid IS NOT NULL
            THEN format('CAST(%s AS %s)', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)) END,
       (SELECT CASE WHEN p.oid IS NOT NULL THEN format('uses function %s, which can be replaced', p.oid::regprocedure)
                    WHEN input.attnum < 0 THEN 'uses a system column'
                    ELSE 'converts a value to text under the writer''s settings' END
        FROM pg_depend used
        LEFT JOIN pg_operator o ON refclassid = 'pg_operator'::regclass AND o.oid = refobjid
        LEFT JOIN pg_proc p ON p.oid = CASE WHEN refclassid = 'pg_proc'::regclass THEN refobjid ELSE oprcode END
        LEFT JOIN pg_attribute input ON refclassid = 'pg_class'::regclass
            AND (input.attrelid, input.attnum) = (refobjid, refobjsubid) AND input.attnum <> a.attnum
        -- Which of the two objects has the dependencies varies with the version that created the column.
        WHERE d.oid IS NOT NULL
          AND (classid, objid, objsubid) IN (('pg_attrdef'::regclass, d.oid, 0), ('pg_class'::regclass, a.attrelid, a.attnum))
          AND ((p.oid >= 16384 AND NOT EXISTS (
                   SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'))
               OR input.attnum < 0
               OR (adbin::text LIKE '%COERCEVIAIO%' AND input.atttypid = ANY ('{float4,float8,bytea}'::regtype[])))
        LIMIT 1)
FROM pg_attribute a LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
    AND current_setting('server_version_num')::integer < 180000
WHERE attrelid = to_regclass({:table}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
