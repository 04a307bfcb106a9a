-- One mark, which changes with the unique indexes. A REPLACE may have deleted rows through a new index
-- without being captured. The first condition avoids a scan of the catalog.
SELECT hex(group_concat(sql)) FROM sqlite_schema
WHERE EXISTS (SELECT 1 FROM pragma_index_list({:name}) WHERE "unique" AND origin = 'c')
  AND type = 'index' AND tbl_name = {:name} COLLATE NOCASE AND sql LIKE 'CREATE UNIQUE %'
