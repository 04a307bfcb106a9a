-- Like snapshot.sql, but packs up to 100 adjacent rows into one row of the log, which has less than
-- 14000 bytes. See connectors/sql/source/packed_rows.h. snapshot_packed_end.sql follows the locking clause.
INSERT INTO {log} (capture, op, shape, old_row, new_row)
SELECT {capture}, CASE count(*) WHEN 1 THEN 'r' ELSE 'R' END, {changed_shape}, nullif(count(*), 1), string_agg(image, '')
FROM (SELECT image, octet_length(image) < 7000 AS is_short,
             sum(octet_length(image)) OVER earlier / 7000 + row_number() OVER earlier / 100 AS pack_index
      FROM (SELECT textin(record_out(qbridge.*)) AS image FROM {table} AS qbridge
