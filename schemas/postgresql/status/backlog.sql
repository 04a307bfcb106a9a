-- Columns: the number of changes, whether that is an estimate, the first seq, that change's age in milliseconds
-- Beyond {limit} rows, the count is estimated from a sample of 1000 pages, since seq has large gaps.
-- A row whose op is R holds several rows of a snapshot, and has their count in old_row.
SELECT CASE WHEN row_count <= {limit} THEN change_count ELSE greatest(change_count, (
           SELECT CAST(sum(CASE op WHEN 'R' THEN old_row::bigint ELSE 1 END) * 100 / percent AS bigint)
           FROM ONLY {log} TABLESAMPLE SYSTEM (percent) WHERE seq > 0)) END,
       CAST(row_count > {limit} AS integer), first_seq,
       CAST(date_part('epoch', clock_timestamp()) * 1000 AS bigint) - first_ms
FROM (SELECT count(*), coalesce(sum(change_count), 0), min(seq), min(at_ms)
      FROM (SELECT seq, at_ms, CASE op WHEN 'R' THEN old_row::bigint ELSE 1 END AS change_count
            FROM ONLY {log} WHERE seq > 0 ORDER BY seq LIMIT {limit} + 1) head
) summary (row_count, change_count, first_seq, first_ms), (
    SELECT CAST(least(100, 100.0 * 1000 * current_setting('block_size')::integer
                           / greatest(1, pg_relation_size(to_regclass({:log})))) AS real) OFFSET 0
) sample (percent)
