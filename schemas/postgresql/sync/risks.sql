-- Selects the ways in which rows can change without being captured.
-- Columns: whether new triggers alone can cause the gap, description, fix
SELECT 0, 'the key is deferrable, so two rows can temporarily have the same key', 'make the key NOT DEFERRABLE'
FROM (SELECT bool_or(NOT indimmediate) AS late FROM pg_index
      WHERE indrelid = to_regclass({:table}) AND indisunique
      GROUP BY indisprimary ORDER BY indisprimary DESC LIMIT 1) key
WHERE late
