-- Selects 1 if the triggers are installed and have missed no change. The newest trigger fires
-- first, and with RAISE(IGNORE) or a FAIL keeps the row's change and skips the older triggers.
-- The catalog has no index, so it is scanned once.
SELECT capture_count = 3 AND coalesce(last_user_trigger < insert_trigger, 1)
       -- A sync of format 1 has none of the following objects.
       AND (end_trigger IS NULL
            OR end_trigger > last_capture_trigger AND open_count = 4 AND ({allows_loss} OR has_blob_guard))
FROM (SELECT count(*) FILTER (WHERE is_capture) AS capture_count,
             max(position) FILTER (WHERE is_capture) AS last_capture_trigger,
             max(position) FILTER (WHERE name = '{trigger}_c') AS insert_trigger,
             max(position) FILTER (WHERE name = '{trigger}_end') AS end_trigger,
             max(position) FILTER (WHERE is_after_trigger) AS last_user_trigger,
             count(*) FILTER (WHERE name GLOB '{trigger}_open*') AS open_count,
             max(name = '{trigger}_no_blob_io') AS has_blob_guard
      FROM (SELECT rowid AS position, name,
                   tbl_name = {:name} COLLATE NOCASE
                       AND name IN ('{trigger}_c', '{trigger}_u', '{trigger}_d') AS is_capture,
                   type = 'trigger' AND name NOT GLOB 'qbridge_log_*' AND sql LIKE '%AFTER%' AS is_after_trigger
            FROM sqlite_schema
            WHERE tbl_name = {:name} COLLATE NOCASE OR name BETWEEN '{trigger}_' AND '{trigger}`'))
