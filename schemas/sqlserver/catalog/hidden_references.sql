-- Selects the GRANT that the user needs to see every foreign key and trigger, or no row if none is
-- needed.
-- The catalog hides the objects on which the user has no permission.
SELECT 'GRANT VIEW DEFINITION'
WHERE COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION'), 0) = 0
