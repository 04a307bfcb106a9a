-- Selects a row if the account {definer} exists.
SELECT 1 FROM mysql.user WHERE CONCAT(User, '@', Host) = CAST({:definer} AS BINARY)
