-- Columns: the table's next AUTOINCREMENT value, the increment
-- Fails if no table of the database has one.
SELECT seq + 1, 1 FROM sqlite_sequence WHERE name = {:name}
