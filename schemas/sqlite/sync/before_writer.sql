-- Selects the name of a BEFORE trigger of the table that writes to that table, directly or through
-- other triggers, or NULL.
WITH RECURSIVE user_trigger AS (
    -- The tokens of the trigger body, each delimited by spaces.
    SELECT name, tbl_name,
           replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(
               lower(substr(sql, instr(lower(sql), 'begin'))), char(9), ' '), char(10), ' '), char(13), ' '),
               '"', ' '), '`', ' '), '[', ' '), ']', ' '), '''', ' '), '(', ' '), ';', ' ') AS body
    FROM sqlite_schema WHERE type = 'trigger' AND name NOT GLOB 'qbridge_log_*'
), before_trigger AS (
    SELECT name FROM sqlite_schema
    WHERE type = 'trigger' AND tbl_name = {:name} COLLATE NOCASE AND name NOT GLOB 'qbridge_log_*'
      AND substr(sql, 1, instr(lower(sql), 'begin')) NOT GLOB '*[^A-Za-z0-9_][Aa][Ff][Tt][Ee][Rr][^A-Za-z0-9_]*'
), writes AS (
    SELECT g.name AS trigger_name, g.tbl_name, t.name AS target
    FROM user_trigger g, sqlite_schema t,
         (SELECT 'into' AS verb UNION SELECT 'update' UNION SELECT 'ignore' UNION SELECT 'replace'
          UNION SELECT 'fail' UNION SELECT 'abort' UNION SELECT 'rollback' UNION SELECT 'delete from')
    WHERE t.type IN ('table', 'view')
      AND instr(replace(replace(replace(replace(body, '    ', ' '), '   ', ' '), '  ', ' '), '  ', ' '),
                verb || ' ' || lower(t.name) || ' ')
), reached AS (
    SELECT trigger_name, target FROM writes WHERE trigger_name IN before_trigger
    UNION
    SELECT reached.trigger_name, writes.target FROM reached JOIN writes ON writes.tbl_name = reached.target COLLATE NOCASE
)
SELECT CASE WHEN EXISTS (SELECT 1 FROM before_trigger)
            THEN (SELECT trigger_name FROM reached WHERE target = {:name} COLLATE NOCASE) END
