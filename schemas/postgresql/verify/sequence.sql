-- Columns: the next value of {sequence}, its increment
SELECT CAST(last_value AS numeric) + CASE WHEN is_called THEN seqincrement ELSE 0 END, seqincrement
FROM {sequence}, pg_sequence WHERE seqrelid = CAST(CAST({:sequence} AS text) AS regclass)
