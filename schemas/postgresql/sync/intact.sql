-- Selects 1 if the triggers are installed and have missed no change. Re-enabling a trigger does not
-- restore ALWAYS. Each partition has a copy of the row triggers.
-- A trigger of format 1 has two arguments, and does not count changes. Otherwise the third argument
-- is the table's OID, unless the trigger was restored from a dump. A sixth means a condition.
-- A negative seq marks a gap: see _mark_gap() in functions.sql.
WITH installed AS (
    SELECT tgname, tgrelid, tgenabled, tgnargs, split_part(encode(tgargs, 'escape'), E'\\000', 3) AS table_oid
    FROM pg_trigger WHERE tgname IN ('!{trigger}', '!{trigger}_t', '!!{trigger}', '!!{trigger}_d', '!!{trigger}_m')
)
SELECT CAST(count(*) = CASE WHEN bool_or(tgnargs = 2) THEN 2 WHEN bool_or(tgnargs > 5) THEN 5 ELSE 4 END AS integer)
FROM installed
WHERE tgrelid = to_regclass({:table}) AND tgenabled = 'A' AND (tgnargs < 3 OR table_oid = tgrelid::text)
  AND NOT EXISTS (SELECT FROM installed WHERE tgenabled <> 'A'
                    AND (tgnargs > 0 OR EXISTS (SELECT FROM installed WHERE tgnargs > 2)))
  AND NOT EXISTS (SELECT FROM {log} WHERE seq < 0 AND shape = '!{trigger}')
