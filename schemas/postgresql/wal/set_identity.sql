-- Puts the whole old row in the log. That also has the out-of-line values which the new row omits,
-- and keeps updates working if the primary key is dropped.
ALTER TABLE ONLY {table} REPLICA IDENTITY FULL
