-- Reading the catalog opens each table, so this selects the server's counters of DDL statements.
-- A statement is counted when it starts, so the ids of those that are still running follow. Without
-- the PROCESS privilege those are hidden, and the minute bounds the delay.
SELECT CONCAT(VARIABLE_NAME, VARIABLE_VALUE) FROM information_schema.GLOBAL_STATUS
WHERE VARIABLE_NAME REGEXP
      '^COM_((CREATE|ALTER|DROP|RENAME)_(TABLE|INDEX|TRIGGER|DB|USER|ROLE)|TRUNCATE|OPTIMIZE|REPAIR|GRANT.*|REVOKE.*)$'
UNION ALL
SELECT QUERY_ID FROM information_schema.PROCESSLIST
WHERE ID <> CONNECTION_ID() AND INFO NOT LIKE '%information_schema.GLOBAL_STATUS%'
  AND INFO REGEXP '(?i)(?<![a-z_])(create|alter|drop|rename|truncate|optimize|repair|grant|revoke)(?![a-z_])(?![[:space:]]+temporary[[:space:]])'
UNION ALL
SELECT UNIX_TIMESTAMP() DIV 60 FROM DUAL
WHERE NOT EXISTS (SELECT 1 FROM information_schema.USER_PRIVILEGES
                  WHERE PRIVILEGE_TYPE = 'PROCESS' AND REPLACE(GRANTEE, '''', '') = CURRENT_USER())
