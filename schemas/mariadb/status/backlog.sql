-- Columns: the number of changes, whether that is an estimate, the first seq, that change's age in milliseconds
-- From {limit} rows on, the count is extrapolated from the density of their seq.
-- A row whose op is R holds several rows of a snapshot, and has their count in old_row.
SELECT CASE WHEN row_count < {limit} THEN change_count
            ELSE CAST(ROUND(change_count * (end_seq - first_seq + 1) / (last_seq - first_seq + 1)) AS SIGNED) END,
       COALESCE(end_seq > last_seq, 0), first_seq, CAST(FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000) AS SIGNED) - first_ms
FROM (SELECT COUNT(*) AS row_count, COALESCE(SUM(change_count), 0) AS change_count,
             MIN(seq) AS first_seq, MAX(seq) AS last_seq, MIN(at_ms) AS first_ms
      FROM (SELECT seq, at_ms, IF(ASCII(op) = ASCII('R'), CAST(old_row AS integer), 1) AS change_count
            FROM {log} ORDER BY seq LIMIT {limit}) head) summary,
     (SELECT MAX(seq) AS end_seq FROM {log}) tail
