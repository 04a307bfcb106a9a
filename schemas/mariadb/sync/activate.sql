-- An attempt that failed may have listed the same id.
INSERT INTO {log}_active
SELECT {capture}, UNIX_TIMESTAMP(CREATE_TIME) FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{log_name}_gap'
  AND NOT EXISTS (SELECT 1 FROM {log}_active WHERE capture = {capture})
