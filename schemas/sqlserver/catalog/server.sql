-- Columns: identity, history, maximum prepared branches, error text, role
-- The recovery fork changes when the database is restored to an earlier point.
SELECT 'sqlserver:' + COALESCE(CONVERT(varchar(36), r.database_guid), ''),
       COALESCE(CONVERT(varchar(36), r.recovery_fork_guid), ''), 0,
       CASE WHEN d.delayed_durability_desc = 'FORCED'
            THEN 'DELAYED_DURABILITY is FORCED, so a crash could undo a commit'
            WHEN UNICODE({:probe}) <> 233 THEN 'the ODBC driver does not take text as UTF-8' END,
       QUOTENAME(USER_NAME())
FROM sys.databases d LEFT JOIN sys.database_recovery_status r ON r.database_id = d.database_id
WHERE d.name = DB_NAME()
