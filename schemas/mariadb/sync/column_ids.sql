-- The members of sync_column_id for each column. Neither a table nor a column has an id that survives
-- ALTER TABLE, so the type includes every attribute that RENAME COLUMN preserves.
SELECT COLUMN_NAME, NULL, NULL,
       (SELECT UNIX_TIMESTAMP(CREATE_TIME) FROM information_schema.TABLES
        WHERE TABLE_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name}),
       CRC32(CONCAT_WS(',', COLUMN_TYPE, IS_NULLABLE, COLUMN_KEY = 'PRI',
                       COLLATION_NAME, COLUMN_DEFAULT, COLUMN_COMMENT))
FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name}
ORDER BY ORDINAL_POSITION
