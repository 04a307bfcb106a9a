-- Selects the GRANT that the user needs to see every foreign key, or no row if none is needed. The
-- catalog hides the constraints of a table on which the user has no privilege, and any database may
-- have such a table. The constraints of mysql.db show whether a global privilege makes all visible.
SELECT 'GRANT REFERENCES ON *.*' FROM DUAL
WHERE NOT EXISTS (SELECT 1 FROM information_schema.TABLE_CONSTRAINTS
                  WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'db')
