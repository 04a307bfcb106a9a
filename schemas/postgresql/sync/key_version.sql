-- Changes whenever the table may have another key.
SELECT indexrelid, xmin FROM pg_index WHERE indrelid = to_regclass({:table}) AND indisunique ORDER BY indexrelid
