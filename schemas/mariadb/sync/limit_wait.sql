-- Writers block behind a statement that waits to change a trigger. The resolution of lock_wait_timeout
-- is one second.
SET @qbridge_statement_time = @@max_statement_time, max_statement_time = 0.1
