-- Columns: schema, quoted table. An empty schema has one row with no table, and an unknown one has
-- none. A definition has no schema. Virtual tables and their shadow tables are of other types.
SELECT '', '"' || replace(t.name, '"', '""') || '"'
FROM (SELECT 1 WHERE lower({:schema}) = 'main')
LEFT JOIN pragma_table_list t
    ON t.schema = 'main' AND t.type = 'table' AND t.name NOT GLOB 'sqlite_*' AND t.name NOT GLOB 'qbridge_*'
ORDER BY t.name
