-- Each column of each foreign key that references the table, in order. Columns: see PostgreSQL's.
-- InnoDB requires an index, and equal types and collations, but not that the referenced columns are unique.
WITH part AS (
    SELECT CAST(TABLE_SCHEMA AS BINARY) AS exact_schema, CAST(TABLE_NAME AS BINARY) AS exact_name, TABLE_SCHEMA, TABLE_NAME,
           CONSTRAINT_NAME, ORDINAL_POSITION, COLUMN_NAME, REFERENCED_COLUMN_NAME
    FROM information_schema.KEY_COLUMN_USAGE
    WHERE TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
      AND CAST(REFERENCED_TABLE_SCHEMA AS BINARY) = {:schema} AND CAST(REFERENCED_TABLE_NAME AS BINARY) = {:name}
), unique_part AS (
    SELECT INDEX_NAME, COLUMN_NAME, COUNT(*) OVER (PARTITION BY INDEX_NAME) AS column_count
    FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name} AND NON_UNIQUE = 0
), unique_reference AS (
    SELECT DISTINCT exact_schema, exact_name, CONSTRAINT_NAME
    FROM part JOIN unique_part ON unique_part.COLUMN_NAME = REFERENCED_COLUMN_NAME
    GROUP BY exact_schema, exact_name, CONSTRAINT_NAME, INDEX_NAME HAVING COUNT(*) = MAX(column_count)
)
SELECT k.CONSTRAINT_NAME,
       CONCAT('`', REPLACE(k.TABLE_SCHEMA, '`', '``'), '`.`', REPLACE(k.TABLE_NAME, '`', '``'), '`'), k.TABLE_NAME,
       CASE WHEN r.DELETE_RULE = 'CASCADE' THEN 'CASCADE' WHEN r.DELETE_RULE LIKE 'SET %' THEN 'SET' END,
       1, k.COLUMN_NAME, IF(u.CONSTRAINT_NAME IS NULL, NULL, k.REFERENCED_COLUMN_NAME), '=', NULL
FROM part k
LEFT JOIN unique_reference u
    ON u.exact_schema = k.exact_schema AND u.exact_name = k.exact_name AND u.CONSTRAINT_NAME = k.CONSTRAINT_NAME
LEFT JOIN information_schema.REFERENTIAL_CONSTRAINTS r
    ON r.CONSTRAINT_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
   AND CAST(r.CONSTRAINT_SCHEMA AS BINARY) = k.exact_schema AND CAST(r.TABLE_NAME AS BINARY) = k.exact_name
   AND r.CONSTRAINT_NAME = k.CONSTRAINT_NAME
ORDER BY k.exact_schema, k.exact_name, k.CONSTRAINT_NAME, k.ORDINAL_POSITION
