-- Columns: '' for the schema "main", table, column
SELECT '', t.name, c.name FROM sqlite_schema t, pragma_table_xinfo(t.name) c
WHERE t.type = 'table' AND t.rootpage > 0
