-- A trigger keeps the sql_mode of its creation. ORACLE has another syntax, and CONCAT ignores NULL.
SET SESSION sql_mode = IF(@@sql_mode LIKE '%ORACLE%', 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', @@sql_mode)
