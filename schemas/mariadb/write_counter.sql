-- A number that changes soon after a write to the table. The time of the last commit has whole seconds,
-- so the number changes again once that second is over.
SELECT 2 * UNIX_TIMESTAMP(UPDATE_TIME) + (UPDATE_TIME < NOW())
FROM information_schema.TABLES WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name}
