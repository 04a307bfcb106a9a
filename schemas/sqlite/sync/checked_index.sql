-- An empty index at the end of the catalog. No unique index before it is unknown to a capture: see
-- index_check.sql.
DROP INDEX IF EXISTS {log}_checked

CREATE INDEX {log}_checked ON {registry} (0 + 0) WHERE 0
