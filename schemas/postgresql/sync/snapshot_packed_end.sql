-- The end of snapshot_packed.sql.
           ) source_rows
      WINDOW earlier AS (ROWS UNBOUNDED PRECEDING)) numbered_rows
GROUP BY pack_index, is_short ORDER BY pack_index, is_short
