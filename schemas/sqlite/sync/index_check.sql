-- Selects a condition for the triggers. If a row is written while the table has a new unique index,
-- REPLACE may delete another row without firing a trigger. The capture's state records that, since the
-- index may be dropped before the next check.
-- The catalog has no index, and so is scanned backwards, as far as the log's entry or the index of
-- checked_index.sql. Any newer index comes after those entries, even after VACUUM.
-- Before SQLite 3.33, a writer can reference the catalog only as sqlite_master.
SELECT printf('(SELECT name FROM sqlite_master
        WHERE name = ''{log_name}_checked'' OR name = ''{log_name}'' OR (type = ''index'' AND tbl_name = %Q COLLATE NOCASE
              AND substr(sql, 1, 14) = ''CREATE UNIQUE '' AND hex(sql) NOT IN (%s))
        ORDER BY rowid DESC LIMIT 1) NOT IN (''{log_name}_checked'', ''{log_name}'')',
              {:name}, coalesce(group_concat(quote(hex(sql))), ''))
FROM sqlite_schema
WHERE EXISTS (SELECT 1 FROM pragma_index_list({:name}) WHERE "unique" AND origin = 'c')
  AND type = 'index' AND tbl_name = {:name} COLLATE NOCASE AND sql LIKE 'CREATE UNIQUE %'
