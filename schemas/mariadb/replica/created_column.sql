-- Selects a row if the column or its table has the comment of --create-tables. MODIFY resets each
-- attribute that it does not repeat, so the row has those of the column, and there is no row if the
-- column has any other.
SELECT CONCAT(IF(c.IS_NULLABLE = 'NO', ' NOT NULL', ''), IF(c.EXTRA = '', '', ' AUTO_INCREMENT'),
              IF(c.COLUMN_COMMENT = '', '', ' COMMENT ''{marker}'''))
FROM information_schema.COLUMNS c, information_schema.TABLES t
WHERE c.TABLE_SCHEMA = {:schema} AND c.TABLE_NAME = {:name} AND c.COLUMN_NAME = {:column}
  AND t.TABLE_SCHEMA = {:schema} AND t.TABLE_NAME = {:name}
  AND (c.COLUMN_COMMENT = '{marker}' OR (c.COLUMN_COMMENT = '' AND t.TABLE_COMMENT = '{marker}'))
  AND c.EXTRA IN ('', 'auto_increment') AND COALESCE(c.COLUMN_DEFAULT, 'NULL') = 'NULL'
