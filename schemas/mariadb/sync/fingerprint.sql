-- Changes with any ALTER TABLE. Its resolution is one second, so the value is returned only after
-- that second has elapsed.
SELECT CONCAT(';', UNIX_TIMESTAMP(CREATE_TIME) +
                   SLEEP(IF(CREATE_TIME = NOW(), 1.02 - MICROSECOND(NOW(6)) / 1e6, 0)))
FROM information_schema.TABLES WHERE TABLE_SCHEMA = {:bare_schema} AND TABLE_NAME = {:name}
