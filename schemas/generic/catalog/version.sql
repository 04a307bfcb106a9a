-- The column names and types of this result change when those of the table change.
SELECT * FROM {table} WHERE 1 = 0
