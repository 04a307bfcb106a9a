-- An expression has no declared type. As an id for columns.sql, this names a built-in table whose
-- first column has none either.
SELECT 'json_each'
