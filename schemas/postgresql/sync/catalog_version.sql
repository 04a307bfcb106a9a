-- Selects the versions of the catalog rows of {tables}, of the tables of {schema}, of their partitions
-- and types, of the functions that a trigger or a condition can call, and of the roles. Updating a row
-- changes its xmin. The ids are in arrays, so that each catalog is read once and by an index.
WITH RECURSIVE level (ids) AS (
    SELECT ARRAY(
        SELECT CAST(to_regclass(name) AS oid) FROM unnest(CAST({:tables} AS text[])) name
        UNION
        SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_namespace'::regclass AND classid = 'pg_class'::regclass AND refobjid = ANY (ARRAY(
            SELECT oid FROM pg_namespace WHERE nspname IN (CAST({:schema} AS name), CAST({:folded_schema} AS name)))))
    UNION ALL
    SELECT ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (ids)) FROM level WHERE ids <> '{}'
), relations AS MATERIALIZED (
    SELECT ARRAY(SELECT unnest(ids) FROM level) AS ids
), attribute AS MATERIALIZED (
    SELECT atttypid, xmin FROM pg_attribute WHERE attrelid = ANY (CAST((TABLE relations) AS oid[])) AND attnum > 0
), type_level (ids) AS (
    SELECT ARRAY(SELECT DISTINCT atttypid FROM attribute WHERE atttypid >= 16384)
    UNION ALL
    SELECT ARRAY(
        SELECT part.oid FROM (
            SELECT unnest(ARRAY[typbasetype, typelem]) FROM pg_type WHERE oid = ANY (ids)
            UNION SELECT atttypid FROM pg_attribute
                  WHERE attrelid = ANY (ARRAY(SELECT typrelid FROM pg_type WHERE oid = ANY (ids))) AND attnum > 0
            -- A multirange depends on its range, and a range on its subtype.
            UNION SELECT refobjid FROM pg_depend
                  WHERE classid = 'pg_type'::regclass AND objid = ANY (ids) AND refclassid = classid) part (oid)
        WHERE part.oid >= 16384)
    FROM type_level WHERE ids <> '{}'
), types AS MATERIALIZED (
    SELECT ARRAY(SELECT unnest(ids) FROM type_level) AS ids
)
SELECT concat(
    ARRAY(SELECT xmin FROM attribute),
    ARRAY(SELECT concat(oid, ':', xmin) FROM pg_class WHERE oid = ANY (r.ids)),
    ARRAY(SELECT xmin FROM pg_namespace
          WHERE oid = ANY (ARRAY(SELECT DISTINCT relnamespace FROM pg_class WHERE oid = ANY (r.ids)))),
    ARRAY(SELECT xmin FROM pg_index WHERE indrelid = ANY (r.ids)),
    ARRAY(SELECT xmin FROM pg_constraint WHERE conrelid = ANY (r.ids)),
    ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid = ANY (r.ids)),
    ARRAY(SELECT xmin FROM pg_policy WHERE polrelid = ANY (r.ids)),
    ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = ANY (r.ids)),
    ARRAY(SELECT xmin FROM pg_type WHERE oid = ANY (t.ids)),
    ARRAY(SELECT xmin FROM pg_enum WHERE enumtypid = ANY (t.ids)),
    ARRAY(SELECT xmin FROM pg_attribute
          WHERE attrelid = ANY (ARRAY(SELECT typrelid FROM pg_type WHERE oid = ANY (t.ids))) AND attnum > 0),
    ARRAY(SELECT xmin FROM pg_proc WHERE oid >= 16384 AND (provolatile = 'i' OR starts_with(proname::text, 'qbridge_log_'))),
    ARRAY(SELECT xmin FROM pg_auth_members),
    ARRAY(SELECT concat(oid, rolsuper, rolbypassrls, rolinherit) FROM pg_roles
          WHERE rolsuper OR rolbypassrls OR NOT rolinherit))
FROM relations r, types t
