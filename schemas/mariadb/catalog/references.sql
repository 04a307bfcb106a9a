-- Selects a predicate that is true if another table references the row. The result is only a hint.
SELECT GROUP_CONCAT(test SEPARATOR ' OR ') FROM (
    SELECT CONCAT('(', GROUP_CONCAT(own ORDER BY place), ') IN (SELECT ',
                  GROUP_CONCAT(theirs ORDER BY place), ' FROM ', child, ' child)') AS test,
           MAX(is_itself) AS is_itself
    FROM (SELECT constraint_name, ordinal_position AS place,
                 CONCAT('`', REPLACE(referenced_column_name, '`', '``'), '`') AS own,
                 CONCAT('child.`', REPLACE(column_name, '`', '``'), '`') AS theirs,
                 CONCAT('`', REPLACE(table_schema, '`', '``'), '`.`',
                        REPLACE(table_name, '`', '``'), '`') AS child,
                 table_schema = referenced_table_schema AND table_name = referenced_table_name AS is_itself
          FROM information_schema.key_column_usage
          WHERE referenced_table_schema = {:schema} AND referenced_table_name = {:name}) pairs
    GROUP BY constraint_name, child) tests
HAVING MAX(is_itself) = 0
