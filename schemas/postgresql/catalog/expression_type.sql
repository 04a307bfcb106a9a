-- The type of {value}, as an id for columns.sql.
SELECT '0,' || CAST(pg_typeof(probe.result) AS oid) || ',-1'
FROM (SELECT 1) one LEFT JOIN (SELECT {value} AS result FROM {table} WHERE false) probe ON true
