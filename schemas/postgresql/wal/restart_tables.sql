-- Gives each table that is being converted from this change log to the write-ahead log a new id, so that the
-- table starts again with a truncation. The names of the two modes differ only in their prefix.
UPDATE {registry} AS r SET id = id + (SELECT max(id) FROM {registry} WHERE log = r.log)
WHERE log = replace('{log_name}', 'qbridge_log_', 'qbridge_wal_') AND state NOT IN ('removed', 'retired')
