-- Selects a predicate that is true if the row aliased qbridge violates a check or foreign key
-- constraint. The result is only a hint.
SELECT GROUP_CONCAT(test SEPARATOR ' OR ') FROM (
    SELECT CONCAT('NOT (', check_clause, ')') AS test FROM information_schema.check_constraints
    WHERE constraint_schema = {:schema} AND table_name = {:name}
    UNION ALL
    SELECT CONCAT(GROUP_CONCAT(own, ' IS NOT NULL AND ' SEPARATOR ''), 'NOT EXISTS (SELECT 1 FROM ', parent,
                  ' parent WHERE ', GROUP_CONCAT(theirs, ' = ', own SEPARATOR ' AND '), ')')
    FROM (SELECT constraint_name, CONCAT('qbridge.`', REPLACE(column_name, '`', '``'), '`') AS own,
                 CONCAT('parent.`', REPLACE(referenced_column_name, '`', '``'), '`') AS theirs,
                 CONCAT('`', REPLACE(referenced_table_schema, '`', '``'), '`.`',
                        REPLACE(referenced_table_name, '`', '``'), '`') AS parent
          FROM information_schema.key_column_usage
          WHERE table_schema = {:schema} AND table_name = {:name} AND referenced_table_name IS NOT NULL) pairs
    GROUP BY constraint_name, parent) tests
