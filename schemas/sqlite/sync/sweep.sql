    INSERT INTO {log} (capture, op, old_row{old_zero_columns})
    SELECT {capture}, 'd', qbridge_image{old_zero_columns} FROM {trigger}_clash AS noted
    WHERE NOT EXISTS (SELECT 1 FROM {table} AS qbridge WHERE {is_noted}{and_selected});
    -- Without a WHERE clause, SQLite would write a page even if the table is empty.
    DELETE FROM {trigger}_clash WHERE 1;
