-- Selects a row if a trigger of any table has recorded a gap, or has logged nothing. See intact.sql.
SELECT 1 FROM {log}_gap
UNION ALL
SELECT 1 FROM {registry} c
WHERE log = {:log_name} AND state IN ('reading', 'live') AND definition NOT LIKE '("1",%'
  AND NOT EXISTS (SELECT 1 FROM {log}_active WHERE capture = c.id)
LIMIT 1
