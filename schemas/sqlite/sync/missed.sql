-- Selects the errors that the triggers of format 1 may have caused.
-- Columns: whether a replica could have extra rows, reason
SELECT 1, 'a date or time in the key may have reached a replica in another format'
FROM pragma_table_xinfo({:name}) WHERE pk > 0 AND (type LIKE 'DATE%' OR type LIKE 'TIMESTAMP%') LIMIT 1
