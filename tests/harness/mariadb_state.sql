-- Prints the global state that a test could have changed.
SHOW GLOBAL VARIABLES WHERE variable_name NOT LIKE 'gtid%';
SELECT user, host FROM mysql.user ORDER BY user, host;
SELECT count(*) FROM mysql.time_zone_name;
XA RECOVER;
