-- Selects the ways in which rows can change without being captured.
-- Columns: whether new triggers alone can cause the gap, description, fix
SELECT 0, CONCAT('foreign key ', CONSTRAINT_NAME, ' changes rows by a cascade, which fires no trigger'),
       'make that foreign key RESTRICT'
FROM information_schema.REFERENTIAL_CONSTRAINTS
WHERE CONSTRAINT_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name}
  AND (DELETE_RULE NOT IN ('RESTRICT', 'NO ACTION') OR UPDATE_RULE NOT IN ('RESTRICT', 'NO ACTION'))
