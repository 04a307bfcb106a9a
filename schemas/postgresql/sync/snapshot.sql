-- Reads one range of the snapshot. The caller appends the key predicate and the locking clause.
INSERT INTO {log} (capture, op, shape, new_row)
SELECT {capture}, 'r', {changed_shape}, textin(record_out(qbridge.*)) FROM {table} AS qbridge
