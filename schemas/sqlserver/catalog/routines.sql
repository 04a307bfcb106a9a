-- Selects the code that an INSERT, UPDATE or DELETE runs on the tables with a given name, or for CALL
-- the procedures with that name. Columns: description, source (NULL if encrypted)
SELECT 'trigger "' + g.name + '"', OBJECT_DEFINITION(g.object_id)
FROM sys.triggers g JOIN sys.trigger_events e ON e.object_id = g.object_id
WHERE g.is_disabled = 0 AND e.type_desc = {:command} AND OBJECT_NAME(g.parent_id) = {:name}
  AND {:schema} IN ('', OBJECT_SCHEMA_NAME(g.parent_id))
UNION ALL
SELECT 'procedure "' + name + '"', OBJECT_DEFINITION(object_id) FROM sys.procedures
WHERE {:command} IN ('CALL', 'FUNCTION') AND name = {:name}
