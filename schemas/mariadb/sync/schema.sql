-- Selects the schema for the log, and whether another database has a log with the same name.
SELECT CONCAT('`', REPLACE(DATABASE(), '`', '``'), '`'),
       EXISTS (SELECT 1 FROM information_schema.TABLES WHERE TABLE_NAME = '{log_name}' AND TABLE_SCHEMA <> DATABASE())
