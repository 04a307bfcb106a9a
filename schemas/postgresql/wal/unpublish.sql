-- The lock waits for the writers, whose changes are in the stream.
LOCK TABLE ONLY {table} IN SHARE MODE

ALTER PUBLICATION {log_name} DROP TABLE ONLY {table}
