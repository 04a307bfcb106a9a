-- Selects the triggers that a command fires on the tables with a given name, from the SQL standard's
-- catalog. Columns: description, source (NULL, since the trigger's language is unknown).
SELECT TRIGGER_NAME, NULL FROM INFORMATION_SCHEMA.TRIGGERS
WHERE EVENT_MANIPULATION = {:command} AND EVENT_OBJECT_TABLE = {:name} AND TRIGGER_NAME NOT LIKE '%qbridge_log_%'
