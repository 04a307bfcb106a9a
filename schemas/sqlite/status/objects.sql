-- See schemas/postgresql/status/objects.sql.
SELECT 'main', name, 'DROP ' || upper(type) || ' IF EXISTS ' || name, 0 FROM sqlite_master
WHERE name GLOB 'qbridge_log_' || replace('############', '#', '[0-9a-f]') || '*' AND name NOT GLOB '*[^a-z0-9_]*'
  AND type <> 'view'
ORDER BY type = 'table', name
