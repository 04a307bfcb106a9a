-- Deletes a table's first capture if none of its triggers was created, in which case the capture
-- has logged nothing.
DELETE FROM {registry} WHERE log = {:log_name} AND id = {capture} AND state = 'changing' AND NOT EXISTS (
    SELECT 1 FROM information_schema.TRIGGERS
    WHERE EVENT_OBJECT_SCHEMA = {:bare_schema} AND EVENT_OBJECT_TABLE = {:name} AND TRIGGER_NAME = '{trigger}_d')
