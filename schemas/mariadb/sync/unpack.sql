-- Replaces the first rows of snapshot_packed.sql with the rows of snapshot.sql, in the same numbers. The
-- statement blocks writers, and so is kept short. A packed row becomes its own first row, and a conflict
-- with any other row fails the statement.
INSERT INTO {log} (seq, capture, op, at_ms, new_row)
WITH digit AS (SELECT 0 AS value UNION ALL VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9))
SELECT packed_seq + row_index, packed_capture, 'r', packed_ms, SUBSTRING_INDEX(SUBSTRING_INDEX(images, x'00', row_index + 1), x'00', -1)
FROM (SELECT seq AS packed_seq, capture AS packed_capture, at_ms AS packed_ms, CAST(old_row AS integer) AS image_count,
             new_row AS images
      FROM {log} WHERE ASCII(op) = ASCII('R') ORDER BY seq LIMIT 10) packed
JOIN (SELECT 10 * tens.value + units.value AS row_index FROM digit tens, digit units) indexes ON row_index < image_count
ON DUPLICATE KEY UPDATE op = IF(ASCII(op) = ASCII('R'), 'r', NULL), old_row = NULL, new_row = VALUES(new_row)
