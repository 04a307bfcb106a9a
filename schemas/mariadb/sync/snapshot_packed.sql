-- Like snapshot.sql, but packs up to 100 rows into one row of the log: see
-- connectors/sql/source/packed_rows.h. QUOTE() escapes NUL, so that separates the images. The caller appends
-- snapshot_packed_end.sql before the locking clause, and sets the variables of snapshot_packed_settings.sql.
-- In strict mode, the statement fails if a group is too long or has too many rows.
INSERT INTO {log} (capture, op, old_row, new_row)
SELECT {capture}, IF(COUNT(*) <= 100, 'R', NULL), COUNT(*), GROUP_CONCAT({row} ORDER BY {key} SEPARATOR 0x00)
FROM {table} AS qbridge
