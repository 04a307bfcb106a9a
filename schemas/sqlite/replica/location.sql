-- Distinguishes a database from a copy of its file, which has the same marker table.
SELECT hex(file) FROM pragma_database_list WHERE name = 'main'
