-- REPLACE deletes conflicting rows without firing a trigger. So those rows are recorded before each
-- write, and sweep.sql logs the ones that were deleted. The trigger of open_write.sql is newer, so it
-- fires first and sweeps the rows of an earlier write.
CREATE TABLE {trigger}_clash AS
SELECT * FROM (SELECT {key} FROM {table}), (SELECT '' AS qbridge_image{old_zero_columns} FROM {log}) WHERE 0

CREATE TRIGGER {trigger}_bc BEFORE INSERT ON {table} WHEN {is_source} BEGIN
    INSERT INTO {trigger}_clash SELECT {key}, {row}{row_zeros} FROM {table} AS qbridge
    WHERE ({clashes}){and_selected};
END

CREATE TRIGGER {trigger}_bu BEFORE UPDATE ON {table} WHEN {is_source} BEGIN
    INSERT INTO {trigger}_clash SELECT {key}, {row}{row_zeros} FROM {table} AS qbridge
    WHERE ({clashes}) AND NOT ({is_old}){and_selected};
END
