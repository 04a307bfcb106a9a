-- Selects a hash of the user-defined functions that the condition of condition_parse.sql can call, or
-- NULL. The catalog has no dependencies for a body that is a string, so its words stand for functions.
WITH RECURSIVE used (classid, objid) AS (
    SELECT CAST('pg_constraint'::regclass AS oid), oid FROM pg_constraint
    WHERE conname = 'qbridge_condition' AND connamespace = pg_my_temp_schema()
    UNION
    SELECT part.classid, part.objid FROM used, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend d
        WHERE d.classid = used.classid AND d.objid = used.objid
          AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
        UNION ALL
        SELECT used.classid, callee.oid FROM pg_proc caller, regexp_split_to_table(caller.prosrc, E'\\W+') word, pg_proc callee
        WHERE used.classid = 'pg_proc'::regclass AND caller.oid = used.objid AND callee.oid >= 16384
          AND callee.proname IN (CAST(word AS name), CAST(lower(word) AS name))) part (classid, objid)
)
SELECT encode(sha256(convert_to(string_agg(definition, ';' ORDER BY definition COLLATE "C"), getdatabaseencoding())), 'hex')
FROM (SELECT pg_get_functiondef(oid) FROM pg_proc
      WHERE prokind = 'f' AND oid IN (SELECT objid FROM used WHERE classid = 'pg_proc'::regclass)) routine (definition)
