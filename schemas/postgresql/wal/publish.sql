-- The lock waits for the writers, whose earlier changes would be in neither the stream nor the copy.
LOCK TABLE ONLY {table} IN SHARE MODE

ALTER PUBLICATION {log_name} ADD TABLE ONLY {table}
