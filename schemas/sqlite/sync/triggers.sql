-- Another trigger may already have changed the row again, and logged that change first. So the row is
-- read from the table, and so is any row that now has its old key.
-- With --where, {and_selected} is the condition, and {old_image} is NULL unless the old row meets it.
CREATE TRIGGER {trigger}_c AFTER INSERT ON {table} WHEN {is_source} BEGIN
{after_insert}    INSERT INTO {log} (capture, op, new_row{new_zero_columns})
    SELECT {capture}, 'c', {row}{row_zeros} FROM {table} AS qbridge WHERE {is_new}{and_selected};
END

CREATE TRIGGER {trigger}_u AFTER UPDATE ON {table} WHEN {is_source} BEGIN
{after_update}{save_old}    INSERT INTO {log} (capture, op, old_row, new_row{old_zero_columns}{new_zero_columns})
    SELECT {capture}, CASE WHEN qbridge_new IS NULL THEN 'd' WHEN qbridge_old IS NULL THEN 'c' ELSE 'u' END,
           qbridge_old, qbridge_new{old_zeros}{row_zeros}
    FROM (SELECT {old_image} AS qbridge_old,
                 (SELECT {row} FROM {table} AS qbridge WHERE {is_new}{and_selected}) AS qbridge_new LIMIT 1){join_new_row}
    WHERE qbridge_old IS NOT NULL OR qbridge_new IS NOT NULL LIMIT 1;
    INSERT INTO {log} (capture, op, new_row{new_zero_columns})
    SELECT {capture}, 'r', {row}{row_zeros} FROM {table} AS qbridge
    WHERE NOT ({keeps_key}) AND {is_old} AND NOT ({is_new}){and_selected};
{clear_old}END

CREATE TRIGGER {trigger}_d AFTER DELETE ON {table} WHEN {is_source} BEGIN
{after_delete}{save_old}    INSERT INTO {log} (capture, op, old_row{old_zero_columns})
    SELECT {capture}, 'd', {old}{old_zeros}{from_selected_old};
    INSERT INTO {log} (capture, op, new_row{new_zero_columns})
    SELECT {capture}, 'r', {row}{row_zeros} FROM {table} AS qbridge WHERE {is_old}{and_selected};
{clear_old}END

-- This trigger never fires, and follows the table's triggers in the catalog, also after VACUUM,
-- until they are recreated, as they are when the table is rebuilt.
CREATE TRIGGER {trigger}_end AFTER UPDATE OF destination ON {registry} WHEN 0 BEGIN SELECT 1; END
