-- Columns: the number of changes, whether that is an estimate, the first seq, that change's age in milliseconds
-- Beyond {limit} rows, each seq is assumed to have a row, which is false only after a table's removal.
SELECT row_count + coalesce(end_seq - last_seq, 0), coalesce(end_seq > last_seq, 0), first_seq,
       CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) - first_ms
FROM (SELECT count(*) AS row_count, min(seq) AS first_seq, max(seq) AS last_seq, min(at_ms) AS first_ms
      FROM (SELECT seq, at_ms FROM {log} ORDER BY seq LIMIT {limit})),
     (SELECT max(seq) AS end_seq FROM {log})
