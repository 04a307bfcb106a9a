-- The kind of a column that has since been dropped or retyped, from its type alone.
SELECT CASE WHEN typname IN ('int2', 'int4', 'int8', 'numeric', 'float4', 'float8') THEN 'decimal'
            WHEN typname IN ('json', 'jsonb') THEN 'json'
            WHEN typname IN ('date', 'time', 'timestamp') THEN typname::text
            WHEN typname = 'timestamptz' THEN 'zoned'
            WHEN typname = 'bool' THEN 'boolean'
            WHEN typname = 'bytea' THEN 'hex' END
FROM pg_type
WHERE oid = (SELECT coalesce(nullif(typbasetype, 0), oid) FROM pg_type WHERE oid = CAST({:type} AS oid))
