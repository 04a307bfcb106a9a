-- The quoted name of the binding table, if there is one. A sync runs this for every batch.
SELECT name FROM sqlite_schema WHERE type = 'table' AND name = 'qbridge_binding'
