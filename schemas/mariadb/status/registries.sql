-- Selects the quoted schema of the registry, if there is one.
SELECT CONCAT('`', REPLACE(TABLE_SCHEMA, '`', '``'), '`') FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'qbridge_capture' AND TABLE_TYPE = 'BASE TABLE'
