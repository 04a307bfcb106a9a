-- Follows snapshot_packed.sql in its transaction. After a restart, AUTO_INCREMENT continues from the
-- largest value that was ever inserted, which must lie after the numbers of the last packed row.
INSERT INTO {log} (capture, op) VALUES ({capture}, '')

DELETE FROM {log} WHERE seq = LAST_INSERT_ID()
