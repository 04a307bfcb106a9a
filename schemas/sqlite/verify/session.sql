-- Selects the path of the database's file.
SELECT file FROM pragma_database_list WHERE name = 'main'
