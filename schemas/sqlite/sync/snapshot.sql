-- Reads one chunk of the initial snapshot. The caller appends the key predicate and the locking clause.
INSERT INTO {log} (capture, op, new_row{new_zero_columns}) SELECT {capture}, 'r', {row}{row_zeros} FROM {table} AS qbridge
