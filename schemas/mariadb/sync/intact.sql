-- Selects 1 if the triggers are installed and have missed no change. Those of conditional_triggers.sql
-- need their two BEFORE triggers. A capture that is not listed as active has logged nothing, unless it
-- is of format 1. For gap_created_at, see log.sql.
SELECT COALESCE(SUM(ACTION_TIMING = 'AFTER') = 3
                AND (COUNT(*) = 5 OR MAX(ACTION_TIMING = 'AFTER' AND LOCATE('@{trigger}', ACTION_STATEMENT)) = 0), 0)
       AND NOT EXISTS (
           SELECT 1 FROM {registry} c WHERE c.log = {:log_name} AND c.source = {:table}
             AND (EXISTS (SELECT 1 FROM {log}_gap WHERE capture = c.id)
                  OR (state IN ('reading', 'live') AND definition NOT LIKE '("1",%'
                      AND NOT EXISTS (
                          SELECT 1 FROM {log}_active WHERE capture = c.id AND gap_created_at = (
                              SELECT UNIX_TIMESTAMP(CREATE_TIME) FROM information_schema.TABLES
                              WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{log_name}_gap')))))
FROM information_schema.TRIGGERS
WHERE EVENT_OBJECT_SCHEMA = {:bare_schema} AND EVENT_OBJECT_TABLE = {:name}
  AND TRIGGER_NAME IN ('{trigger}_c', '{trigger}_u', '{trigger}_d', '{trigger}_bu', '{trigger}_bd')
