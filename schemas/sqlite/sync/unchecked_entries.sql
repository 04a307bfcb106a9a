-- Selects a row if the catalog has entries after the index of checked_index.sql. Those of other logs do
-- not count, or two syncs would keep moving theirs.
SELECT 1 FROM (SELECT name FROM sqlite_schema
               WHERE name = '{log}_checked' OR name NOT GLOB 'qbridge_log_*_checked' ORDER BY rowid DESC LIMIT 1)
WHERE name <> '{log}_checked'
