-- Selects a condition under which REPLACE may delete a row that conflicts.sql does not find, or NULL
-- if there is none. A BEFORE trigger sees NULL where REPLACE then stores a default that is not a literal,
-- and a row id that is not the key can conflict as a unique column does.
-- An automatic row id is -1 there.
SELECT group_concat(test, ' OR ') FROM (
    SELECT DISTINCT printf('NEW."%w" IS NULL', c.name) AS test
    FROM pragma_index_list({:name}) i, pragma_index_xinfo(i.name) x, pragma_table_xinfo({:name}) c
    WHERE i."unique" AND x.key AND (c.cid = x.cid AND c.dflt_value NOT GLOB '[-+.0-9'']*' OR EXISTS (
              SELECT 1 FROM pragma_table_xinfo({:name}) g WHERE g.cid = x.cid AND g.hidden > 1))
      AND c."notnull" AND c.dflt_value IS NOT NULL
    UNION ALL
    SELECT printf('NEW.%s <> %s AND EXISTS (SELECT 1 FROM "%w" WHERE %s = NEW.%s)',
                  alias, iif({:event} = 'insert', '-1', 'OLD.' || alias), {:name}, alias, alias)
    FROM (SELECT column1 AS alias FROM (VALUES ('_rowid_'), ('rowid'), ('oid'))
          WHERE column1 NOT IN (SELECT lower(name) FROM pragma_table_xinfo({:name})) LIMIT 1)
    WHERE NOT (SELECT wr FROM pragma_table_list({:name}))
      AND (EXISTS (SELECT 1 FROM pragma_index_list({:name}) WHERE origin = 'pk')
           OR NOT EXISTS (SELECT 1 FROM pragma_table_xinfo({:name}) WHERE pk > 0)))
