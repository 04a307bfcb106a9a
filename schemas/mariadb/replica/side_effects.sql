-- Columns: the triggers that a change of the table would fire, other than a sync's, or NULL; traits
SELECT GROUP_CONCAT(IF(TRIGGER_NAME LIKE 'qbridge!_log!_%' ESCAPE '!', NULL, CONCAT('trigger "', TRIGGER_NAME, '"')) SEPARATOR ' or '),
       IF(MAX(TRIGGER_NAME LIKE 'qbridge!_log!_%' ESCAPE '!'), 'captured', NULL)
FROM information_schema.TRIGGERS
WHERE EVENT_OBJECT_SCHEMA = {:schema} AND EVENT_OBJECT_TABLE = {:name}
