-- Prints the statements that drop the databases and users that tests created.
SELECT CONCAT('DROP DATABASE `', schema_name, '`;') FROM information_schema.schemata
 WHERE schema_name NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys');
SELECT CONCAT('DROP USER ', QUOTE(user), '@', QUOTE(host), ';') FROM mysql.user
 WHERE user NOT IN ('', 'root', 'PUBLIC', 'mariadb.sys') AND user NOT LIKE 'mysql.%';
