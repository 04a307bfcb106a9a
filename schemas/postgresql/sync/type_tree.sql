-- A query prefix that selects the user-defined types which the table's values contain, whether each
-- is in the key, and whether the type is nested there in a type other than a domain.
WITH RECURSIVE type_tree AS (
    SELECT atttypid AS oid, attname::text = ANY (CAST({:key_array} AS text[])) AS in_key, false AS is_nested
    FROM pg_attribute
    WHERE attrelid = to_regclass({:table}) AND attnum > 0 AND atttypid >= 16384
    UNION
    SELECT part.oid, in_key, is_nested OR typtype <> 'd'
    FROM type_tree JOIN pg_type t USING (oid), LATERAL (
        SELECT typbasetype UNION ALL SELECT typelem
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
        -- A multirange depends on its range, and a range on its subtype.
        UNION ALL SELECT refobjid FROM pg_depend
                  WHERE typtype IN ('r', 'm') AND classid = 'pg_type'::regclass AND objid = t.oid
                    AND refclassid = classid) part (oid)
    WHERE part.oid >= 16384
)
