-- Selects a predicate for the rows that a REPLACE of the row NEW would delete, or NULL if REPLACE can
-- only delete the row with an identical key. With --where that row matters too, since the new row may
-- not meet the condition.
SELECT group_concat('(' || test || ')', ' OR ')
FROM (SELECT group_concat(printf('qbridge."%w" = %s COLLATE "%w"', x.name,
                                 -- REPLACE stores the default in place of NULL.
                                 iif(c."notnull" AND c.dflt_value GLOB '[-+.0-9'']*',
                                     printf('coalesce(NEW."%w", (%s%s))', x.name, c.dflt_value, char(10)),
                                     printf('NEW."%w"', x.name)),
                                 x.coll),
                          ' AND ') AS test
      FROM pragma_index_list({:name}) i, pragma_index_xinfo(i.name) x
      LEFT JOIN pragma_table_xinfo({:name}) c ON c.cid = x.cid
      WHERE i."unique" AND NOT i.partial AND x.key
      GROUP BY i.name
      HAVING min(x.cid) >= 0 AND (i.origin <> 'pk' OR {has_condition} OR max(upper(x.coll) <> 'BINARY'))
      UNION ALL
      SELECT printf('qbridge."%w" = NEW."%w"', name, name) FROM pragma_table_xinfo({:name})
      WHERE {has_condition} AND pk > 0
        AND NOT EXISTS (SELECT 1 FROM pragma_index_list({:name}) WHERE origin = 'pk'))
