-- Reads one chunk of the initial snapshot. The caller appends the key predicate and the locking clause.
INSERT INTO {log} (capture, op, new_row) SELECT {capture}, 'r', {row} FROM {table} AS qbridge
