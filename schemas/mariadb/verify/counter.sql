-- Columns: the table's next AUTO_INCREMENT value, the increment's sign
SELECT AUTO_INCREMENT, 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name}
