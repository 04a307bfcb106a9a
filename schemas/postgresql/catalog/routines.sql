-- Selects the code that an INSERT, UPDATE or DELETE runs on the tables with a given name, or for CALL
-- the functions with that name. An empty schema matches any schema. Columns: description, source
WITH RECURSIVE family AS (
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname IN (CAST({:name} AS name), CAST(lower({:name}) AS name))
      AND CAST({:schema} AS text) IN ('', nspname)
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
), event (command, trigger_bit, rule_type) AS (
    VALUES ('INSERT', 4, '3'), ('DELETE', 8, '4'), ('UPDATE', 16, '2')
)
SELECT format('trigger "%s"', tgname), prosrc
FROM pg_trigger JOIN family ON family.oid = tgrelid JOIN pg_proc p ON p.oid = tgfoid, event
WHERE command = {:command} AND tgtype & trigger_bit <> 0 AND tgenabled IN ('O', 'A') AND NOT tgisinternal
UNION
SELECT format('rule "%s"', rulename), pg_get_ruledef(r.oid)
FROM pg_rewrite r JOIN family ON family.oid = ev_class JOIN event ON rule_type = ev_type::text
WHERE command = {:command} AND ev_enabled IN ('O', 'A')
UNION
-- An SQL-standard function body is stored as a parse tree.
SELECT format('function "%s"', proname), CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END
FROM pg_proc
WHERE CAST({:command} AS text) IN ('CALL', 'FUNCTION') AND proname IN (CAST({:name} AS name), CAST(lower({:name}) AS name))
  AND pronamespace <> 'pg_catalog'::regnamespace
