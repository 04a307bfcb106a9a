-- Selects a session whose current statement, or one that has just ended, could belong to a restore.
SELECT pid FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
  AND NOT starts_with(application_name, 'qbridge')
  AND (state = 'active' OR state_change > clock_timestamp() - interval '2 seconds')
  AND (application_name = 'pg_restore'
       OR query ~* '^[[:space:]]*(ALTER|COMMENT|COPY|CREATE(?! TEMP)|DROP|GRANT|REVOKE)[[:space:]]')
LIMIT 1
