-- For a transaction that unpublishes tables, which guard.sql could otherwise reject midway.
SET LOCAL qbridge.check_ddl = off
