-- Changes whenever the table is replaced or unlogged, or its columns, triggers, policies or
-- children change.
-- A foreign key that references the table appears as triggers on the table.
SELECT oid, relpersistence, relhasrules, relrowsecurity,
       ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
       CASE WHEN relhastriggers
            THEN ARRAY(SELECT oid FROM pg_trigger WHERE tgrelid = c.oid ORDER BY oid) END,
       CASE WHEN relrowsecurity
            THEN ARRAY(SELECT xmin FROM pg_policy WHERE polrelid = c.oid ORDER BY oid) END,
       CASE WHEN relhassubclass
            THEN (SELECT count(*) FROM pg_inherits WHERE inhparent = c.oid) END
FROM pg_class c WHERE oid = to_regclass({:table})
