-- The rows that this connection has changed, including those that triggers changed.
SELECT total_changes()
