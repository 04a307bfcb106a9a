-- Selects the name of a table that differs from {name} only in case.
SELECT TABLE_NAME FROM information_schema.TABLES
WHERE TABLE_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE()) AND TABLE_NAME IN ({:name}, {:folded_name})
  AND CAST(TABLE_NAME AS BINARY) <> CAST({:name} AS BINARY)
LIMIT 1
