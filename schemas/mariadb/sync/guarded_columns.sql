-- Selects the columns whose change can make the stored row differ from NEW: see triggers.sql. Those
-- are in an index, are generated, have ON UPDATE, or can bound a period.
-- GENERATION_EXPRESSION would make the server create a temporary table on disk.
-- Columns: name, whether it can bound a period, whether it is generated
SELECT COLUMN_NAME, DATA_TYPE IN ('date', 'datetime', 'timestamp') AND IS_NULLABLE = 'NO',
       IS_GENERATED = 'ALWAYS'
FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name}
  AND (DATA_TYPE IN ('date', 'datetime', 'timestamp') AND IS_NULLABLE = 'NO' OR EXTRA LIKE '%on update%'
       OR IS_GENERATED = 'ALWAYS')
UNION ALL
SELECT COLUMN_NAME, 0, 0 FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name}
