-- Selects an error text and its fix if the condition of condition_parse.sql uses something other than
-- stored columns, or could run a function that is owned by a less privileged role. Parsing a constant
-- of a nested domain already runs the domain's checks, so this query also precedes that file.
{type_tree}, parsed AS (
    SELECT oid, conrelid, conkey FROM pg_constraint
    WHERE conname = 'qbridge_condition' AND connamespace = pg_my_temp_schema()
), used (classid, objid) AS (
    SELECT CAST('pg_constraint'::regclass AS oid), oid FROM parsed
    UNION SELECT 'pg_constraint'::regclass, k.oid FROM pg_constraint k JOIN type_tree ON type_tree.oid = contypid
          WHERE is_nested
    UNION
    SELECT part.classid, part.objid FROM used, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend d
        WHERE d.classid = used.classid AND d.objid = used.objid
          AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
        UNION ALL
        SELECT 'pg_constraint'::regclass, oid FROM pg_constraint
        WHERE used.classid = 'pg_type'::regclass AND contypid = used.objid
        UNION ALL
        SELECT used.classid, atttypid FROM pg_type t JOIN pg_attribute ON attrelid = typrelid
        WHERE used.classid = 'pg_type'::regclass AND t.oid = used.objid AND attnum > 0) part (classid, objid)
), code (function_id, context) AS (
    SELECT objid, text 'the condition' FROM used WHERE classid = 'pg_proc'::regclass
)
{untrusted_code}
UNION ALL
SELECT 'the condition uses the whole row or a system column', 'name the table''s columns instead'
FROM parsed WHERE 0 >= ANY (conkey)
UNION ALL
SELECT concat('column "', source.attname, '" is virtual, so a change does not have its value'),
       'use the column''s expression instead'
FROM parsed JOIN pg_attribute copied ON copied.attrelid = conrelid AND copied.attnum = ANY (conkey)
JOIN pg_attribute source ON source.attrelid = to_regclass({:table}) AND source.attname = copied.attname
WHERE source.attgenerated = 'v'
LIMIT 1
