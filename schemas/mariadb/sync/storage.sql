-- The marks that precede the value of fingerprint.sql. InnoDB assigns a new id to a table or a
-- partition that is truncated, exchanged or rebuilt, none of which fires a trigger. Requires the
-- PROCESS privilege.
SELECT GROUP_CONCAT(TABLE_ID ORDER BY TABLE_ID) FROM information_schema.INNODB_SYS_TABLES
WHERE CAST(SUBSTRING_INDEX(NAME, '#', 1) AS BINARY) =
      CONCAT(CAST(CONVERT({:bare_schema} USING filename) AS BINARY), '/',
             CAST(CONVERT({:name} USING filename) AS BINARY))
