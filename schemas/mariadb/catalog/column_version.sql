-- The result changes when the table's columns change. In version.sql the driver reports one type
-- for many, such as DATETIME and TIMESTAMP. That query is still needed, because only version.sql
-- fails for a column that the user cannot read.
SHOW COLUMNS FROM {table}
