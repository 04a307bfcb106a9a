-- Selects the errors that the triggers of format 1 may have caused.
-- Columns: whether a replica could have extra rows, reason
WITH RECURSIVE source AS (
    SELECT oid, relname, reltype, relrowsecurity FROM pg_class WHERE oid = to_regclass({:table})
), family AS (
    SELECT oid, relname FROM source
    UNION SELECT c.oid, c.relname FROM family JOIN pg_inherits ON inhparent = family.oid JOIN pg_class c ON c.oid = inhrelid
), user_trigger AS (
    SELECT tgrelid, tgfoid FROM pg_trigger WHERE NOT tgisinternal AND tgname NOT LIKE '!%qbridge%'
), reachable AS (
    -- The table's trigger functions, and those of every function and table that they reference.
    SELECT tgfoid AS oid FROM user_trigger JOIN family ON family.oid = tgrelid
    UNION
    SELECT named.oid FROM reachable JOIN pg_proc caller USING (oid), LATERAL (
        SELECT oid, proname FROM pg_proc WHERE oid >= 16384
        UNION ALL SELECT tgfoid, relname FROM user_trigger JOIN pg_class c ON c.oid = tgrelid) named (oid, name)
    WHERE strpos(lower(caller.prosrc), lower(named.name::text)) > 0
)
SELECT 1, 'a trigger may have changed the table''s rows out of order'
FROM reachable JOIN pg_proc p USING (oid), family
WHERE prosrc ~* concat('\mexecute\M|\m(update|into|delete\s+from)\s+(only\s+)?(\S+\.)?"?',
                       regexp_replace(relname::text, '\W', '.', 'g'), '\M')
UNION ALL
SELECT 1, 'a cast of the row type wrote the table''s changes' FROM source JOIN pg_cast ON castsource = reltype
WHERE casttarget = 'text'::regtype
UNION ALL
SELECT 1, 'another change log of this queue may have some of the table''s changes'
FROM pg_proc p WHERE proname = '{log_name}_write' AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid)
UNION ALL
SELECT 1, 'a partition may have been created and removed between two runs'
FROM source JOIN pg_partitioned_table ON partrelid = source.oid
UNION ALL
SELECT 0, 'virtual columns were null in the captured changes'
FROM source JOIN pg_attribute ON attrelid = source.oid WHERE attgenerated = 'v'
UNION ALL
SELECT 0, 'row-level security may have hidden rows from the snapshot'
FROM source, pg_class log JOIN pg_roles r ON r.oid = log.relowner
WHERE source.relrowsecurity AND log.oid = to_regclass({:log}) AND NOT rolsuper
ORDER BY 1 DESC LIMIT 1
