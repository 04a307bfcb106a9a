-- Excludes the table's writers across the statements that replace its triggers, each of which commits.
-- Until unlock_table.sql or START TRANSACTION, the session can use only these tables.
LOCK TABLES {table} WRITE, {log} WRITE, {registry} WRITE
