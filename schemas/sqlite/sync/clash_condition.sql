-- A condition for record_gap.sql, directly after the push of open_write.sql. A foreign key's action can
-- write to the table during a REPLACE. That write would discard the rows that replacing.sql has recorded,
-- or could delete the row whose trigger was to log them.
(SELECT max(seq) FROM {trigger}_open) > 1 AND EXISTS (
        SELECT 1 FROM {trigger}_clash AS noted
        WHERE NOT EXISTS (SELECT 1 FROM {table} AS qbridge WHERE {is_noted})
           OR (SELECT state FROM {trigger}_open ORDER BY seq DESC LIMIT 1 OFFSET 1) IS NULL)
