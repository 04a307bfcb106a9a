-- Selects an error text and its fix if reading the table in key order could run a function that is
-- owned by a less privileged role. {as_text} is true for a driver that casts keys to and from text.
{type_tree}, family AS (
    SELECT to_regclass({:table})::oid UNION SELECT relid FROM pg_partition_tree(to_regclass({:table}))
), expression (classid, objid) AS (
    -- The planner evaluates the constant subexpressions of these objects.
    SELECT 'pg_class'::regclass, oid FROM family part (oid)
    UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid IN (TABLE family)
    UNION ALL SELECT 'pg_statistic_ext'::regclass, oid FROM pg_statistic_ext WHERE stxrelid IN (TABLE family)
    -- Parsing a key checks its domains.
    UNION ALL SELECT 'pg_constraint'::regclass, k.oid FROM pg_constraint k JOIN type_tree ON type_tree.oid = contypid
              WHERE in_key AND (is_nested OR {as_text})
), code (function_id, context) AS (
    SELECT coalesce(oprcode::oid, refobjid), pg_describe_object(classid, objid, 0)
    FROM expression JOIN pg_depend USING (classid, objid)
    LEFT JOIN pg_operator o ON refclassid = 'pg_operator'::regclass AND o.oid = refobjid
    WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
      -- In PostgreSQL 12 to 14, a stored generated column is such a dependent, but reading such a
      -- column runs no code.
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = objid AND attnum = objsubid AND attgenerated <> '')
    UNION ALL
    SELECT castfunc, concat('a cast of type ', type_tree.oid::regtype)
    FROM type_tree JOIN pg_cast ON type_tree.oid IN (castsource, casttarget)
    WHERE in_key AND (castcontext = 'i' OR {as_text})
    UNION ALL
    SELECT rngsubdiff, concat('type ', rngtypid::regtype) FROM type_tree JOIN pg_range ON rngtypid = type_tree.oid
    WHERE in_key
)
{untrusted_code}
LIMIT 1
