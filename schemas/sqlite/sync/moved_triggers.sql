-- Selects a row if the table has the triggers of another name, or another table has the triggers of
-- this name.
SELECT 1 FROM sqlite_schema
WHERE type = 'trigger'
  AND name = CASE WHEN tbl_name = {:name} COLLATE NOCASE THEN '{known_trigger}_c' ELSE '{trigger}_c' END
