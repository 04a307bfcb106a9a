-- Replaces each row of snapshot_packed.sql with the rows of snapshot.sql, in the same block of numbers.
WITH packed AS (DELETE FROM {log} WHERE op = 'R' RETURNING *)
INSERT INTO {log} (seq, capture, op, at_ms, shape, new_row) OVERRIDING SYSTEM VALUE
SELECT seq + number - 1, capture, 'r', at_ms, shape, image[1]
FROM packed, pg_catalog.regexp_matches(new_row, '[(](?:[^")]|"[^"]*")*[)]', 'g') WITH ORDINALITY AS images (image, number)
