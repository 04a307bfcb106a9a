-- Selects an error text and its fix if evaluate.sql could run a function that is owned by a less
-- privileged role: in a generated column, a domain's constraint or a cast.
{type_tree}, expression (classid, objid, objsubid) AS (
    -- Which of the two objects has the dependencies varies with the version that created the column.
    SELECT object.* FROM pg_attribute JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum, LATERAL (
        VALUES ('pg_attrdef'::regclass, d.oid, 0), ('pg_class', attrelid, attnum)) object
    WHERE attrelid = to_regclass({:table}) AND attgenerated <> ''
      AND current_setting('server_version_num')::integer < 180000
    UNION ALL SELECT 'pg_constraint', k.oid, 0 FROM pg_constraint k JOIN type_tree ON type_tree.oid = contypid
), code (function_id, context) AS (
    SELECT coalesce(oprcode::oid, refobjid), pg_describe_object(classid, objid, objsubid)
    FROM expression JOIN pg_depend USING (classid, objid, objsubid)
    LEFT JOIN pg_operator o ON refclassid = 'pg_operator'::regclass AND o.oid = refobjid
    WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
    UNION ALL
    SELECT castfunc, concat('a cast of type ', type_tree.oid::regtype)
    FROM type_tree JOIN pg_cast ON casttarget = type_tree.oid AND castsource = 'text'::regtype
)
{untrusted_code}
LIMIT 1
