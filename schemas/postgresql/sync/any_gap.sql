-- Selects a row if a trigger of any table has recorded a gap. See intact.sql.
SELECT 1 FROM {log} WHERE seq < 0 ORDER BY seq LIMIT 1
