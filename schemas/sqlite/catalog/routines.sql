-- Selects the triggers of a table. Columns: description, source. The catalog does not list a trigger's
-- event, which is only in its CREATE TRIGGER statement.
SELECT 'trigger "' || name || '"', sql FROM sqlite_schema
WHERE type = 'trigger' AND tbl_name = {:name} COLLATE NOCASE AND {:command} NOT IN ('CALL', 'FUNCTION')
