-- Selects the code that an INSERT, UPDATE or DELETE runs on the tables with a given name, or for
-- CALL the routines with that name. An empty schema matches any schema.
-- Columns: description, source, GRANT that is needed to read a source that is NULL
SELECT CONCAT('trigger "', TRIGGER_NAME, '"'), ACTION_STATEMENT,
       CONCAT('GRANT TRIGGER ON `', REPLACE(EVENT_OBJECT_SCHEMA, '`', '``'), '`.`',
              REPLACE(EVENT_OBJECT_TABLE, '`', '``'), '`')
FROM information_schema.TRIGGERS
WHERE EVENT_MANIPULATION = {:command} AND EVENT_OBJECT_TABLE = {:name} AND {:schema} IN ('', EVENT_OBJECT_SCHEMA)
UNION ALL
SELECT CONCAT('routine "', ROUTINE_NAME, '"'), ROUTINE_DEFINITION, NULL FROM information_schema.ROUTINES
WHERE {:command} IN ('CALL', 'FUNCTION') AND ROUTINE_NAME = {:name} AND ROUTINE_SCHEMA <> 'sys'
  AND ROUTINE_DEFINITION IS NOT NULL
UNION ALL
SELECT CONCAT('procedure "', {:name}, '"'), NULL,
       IF(VERSION() LIKE '%MariaDB%', 'GRANT SELECT ON mysql.proc', 'GRANT SHOW_ROUTINE ON *.*') FROM DUAL
WHERE {:command} = 'CALL' AND NOT EXISTS (
    SELECT 1 FROM information_schema.ROUTINES WHERE ROUTINE_NAME = {:name} AND ROUTINE_DEFINITION IS NOT NULL)
