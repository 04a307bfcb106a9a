-- Columns: quoted name
SELECT CONCAT('`', REPLACE(TABLE_NAME, '`', '``'), '`') FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = {:name} AND TABLE_TYPE = 'SEQUENCE'
