-- Each column of each foreign key that references the table, in order. Columns: see PostgreSQL's.
SELECT k.id, '"' || replace(c.name, '"', '""') || '"', c.name,
       CASE WHEN k.on_delete = 'CASCADE' THEN 'CASCADE' WHEN k.on_delete LIKE 'SET %' THEN 'SET' END,
       EXISTS (SELECT 1 FROM pragma_index_list(c.name) i, pragma_index_info(i.name) x
               WHERE x.seqno = 0 AND x.name = k."from" COLLATE NOCASE)
           OR EXISTS (SELECT 1 FROM pragma_table_info(c.name) WHERE pk = 1 AND name = k."from" COLLATE NOCASE),
       k."from", coalesce(k."to", (SELECT name FROM pragma_table_info({:name}) WHERE pk = k.seq + 1)), '=', NULL
FROM sqlite_schema c, pragma_foreign_key_list(c.name) k
WHERE c.type = 'table' AND k."table" = {:name} COLLATE NOCASE
ORDER BY c.name, k.id, k.seq
