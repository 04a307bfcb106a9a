-- Changes whenever the table may have another key.
SELECT INDEX_NAME, COLUMN_NAME, NULLABLE FROM information_schema.STATISTICS
WHERE TABLE_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name} AND NON_UNIQUE = 0
