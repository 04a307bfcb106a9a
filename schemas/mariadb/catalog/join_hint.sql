-- The hint that makes a join look up the table's rows by an index that starts with the column. Without it, the optimizer may
-- choose a block nested loop, which compares every row of the table with every row of a batch.
SELECT CONCAT(' FORCE INDEX (', GROUP_CONCAT(CONCAT('`', REPLACE(INDEX_NAME, '`', '``'), '`')), ')')
FROM information_schema.STATISTICS
WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name} AND COLUMN_NAME = {:column} AND SEQ_IN_INDEX = 1
  AND INDEX_TYPE = 'BTREE' /*!80000 AND IS_VISIBLE = 'YES' */ /*M!100600 AND IGNORED = 'NO' */
