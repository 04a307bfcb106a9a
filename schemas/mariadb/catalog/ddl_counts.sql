-- Counters of the statements, in any session, that can add a foreign key or a trigger.
SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_create_table', 'Com_alter_table', 'Com_create_trigger')
