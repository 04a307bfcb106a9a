-- Precedes sync/log_code.sql, so that the table cannot be replaced or get a policy after that check.
LOCK TABLE ONLY {table} IN ACCESS SHARE MODE
