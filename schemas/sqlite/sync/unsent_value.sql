-- Selects a row if a new column, which the triggers do not log, holds a value.
SELECT 1 FROM {table} WHERE {column} IS NOT NULL LIMIT 1
