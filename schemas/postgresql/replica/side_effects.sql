-- Columns: a trigger, a rule or a foreign key's action that a change of the table would fire and that
-- session_replication_role = replica disables, or NULL; traits
WITH RECURSIVE family AS (
    SELECT CAST({:id} AS oid) AS oid
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
), action AS (
    -- The triggers that enforce a foreign key or a deferrable key have no name here.
    SELECT CASE WHEN NOT tgisinternal THEN format('trigger "%s"', tgname) END AS name, tgenabled AS mode
    FROM pg_trigger JOIN family ON family.oid = tgrelid
    UNION ALL
    SELECT format('rule "%s"', rulename), ev_enabled FROM pg_rewrite JOIN family ON family.oid = ev_class
    UNION ALL
    SELECT format('the action of foreign key "%s"', conname), 'O' FROM pg_constraint JOIN family ON family.oid = confrelid
    WHERE confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')
)
SELECT (SELECT string_agg(name, ' or ') FROM (SELECT DISTINCT name FROM action WHERE mode = 'O' ORDER BY 1 LIMIT 3) named),
       concat_ws(',',
           (SELECT 'needs replica role' FROM action WHERE mode = 'O' LIMIT 1),
           (SELECT 'fires in replica' FROM action WHERE mode IN ('A', 'R') LIMIT 1),
           (SELECT 'cannot be disabled' FROM action WHERE mode IN ('A', 'R') AND name NOT LIKE 'trigger "qbridge!_log!_%' ESCAPE '!' LIMIT 1),
           -- ON CONFLICT rejects a table with a rule, even one that is disabled.
           (SELECT 'rules' FROM pg_rewrite WHERE ev_class = CAST({:id} AS oid) LIMIT 1))
