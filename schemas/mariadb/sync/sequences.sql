-- The sequences of a database. The value includes those that the server has cached.
-- Columns: name, an expression for the last value, 1 since the user may lack the SELECT privilege
SELECT TABLE_NAME,
       CONCAT('(SELECT CAST(next_not_cached_value AS DECIMAL(20)) - increment FROM `',
              REPLACE(TABLE_SCHEMA, '`', '``'), '`.`', REPLACE(TABLE_NAME, '`', '``'),
              '` WHERE NOT cycle_option AND next_not_cached_value <> start_value)'),
       1
FROM information_schema.TABLES WHERE TABLE_SCHEMA = {:schema} AND TABLE_TYPE = 'SEQUENCE'
ORDER BY TABLE_NAME
