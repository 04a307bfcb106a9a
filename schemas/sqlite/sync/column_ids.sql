-- The members of sync_column_id for each column. ALTER TABLE keeps a table's root page.
SELECT name, (SELECT rootpage FROM sqlite_schema WHERE type = 'table' AND name = {:name} COLLATE NOCASE),
       NULL, NULL, lower(type) || ',' || "notnull" || ',' || pk || ',' || quote(dflt_value)
FROM pragma_table_xinfo({:name}) ORDER BY cid
