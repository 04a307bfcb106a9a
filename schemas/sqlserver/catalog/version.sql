-- The names and types of this result's columns change when the table's do.
SELECT * FROM {table} WHERE 1 = 0
