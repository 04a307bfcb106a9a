-- Incremental blob I/O writes a value without firing a trigger. SQLite refuses such I/O on a table
-- that has an index on an expression. This index has no entries.
CREATE INDEX {trigger}_no_blob_io ON {table} (0 + 0) WHERE 0
