-- Deletes the table's markers. See _mark_gap() in functions.sql.
DELETE FROM {log} WHERE seq < 0 AND shape = '!{trigger}'
