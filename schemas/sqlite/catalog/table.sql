-- Columns: name, quoted name, quoted schema, error text, destructive side effect of a DELETE, traits,
-- id
SELECT t.name, '"' || replace(t.name, '"', '""') || '"', NULL,
       CASE t.type WHEN 'table' THEN NULL WHEN 'view' THEN 'the relation is a view, not a table'
                   ELSE 'the relation is a virtual table, which may not take part in transactions' END,
       (SELECT iif(k.on_delete = 'CASCADE', 'delete rows in "', 'erase references in "') || c.name || '"'
        FROM sqlite_schema c, pragma_foreign_key_list(c.name) k
        WHERE {needs_effects} AND c.type = 'table' AND k."table" = t.name COLLATE NOCASE
          AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')),
       iif(t.wr OR EXISTS (SELECT 1 FROM pragma_table_xinfo(t.name) WHERE lower(name) = '_rowid_'),
           '', 'row id') ||
       iif(EXISTS (SELECT 1 FROM sqlite_schema
                   WHERE {needs_effects} AND type = 'trigger' AND tbl_name = t.name COLLATE NOCASE),
           ',triggers,fills', '') ||
       iif(EXISTS (SELECT 1 FROM sqlite_schema
                   WHERE {needs_effects} AND type = 'trigger' AND tbl_name = t.name COLLATE NOCASE AND sql LIKE '%raise%ignore%'),
           ',discards by lookup', '') ||
       iif(EXISTS (SELECT 1 FROM sqlite_schema
                   WHERE {needs_effects} AND type = 'trigger' AND tbl_name = t.name COLLATE NOCASE AND name NOT LIKE 'qbridge%'
                     AND (lower(sql) GLOB '*[^a-z_]or*[^a-z_]ignore[^a-z_]*'
                          OR lower(sql) GLOB '*[^a-z_]replace[^a-z_(]*')),
           ',updates by lookup', '') ||
       iif(EXISTS (SELECT 1 FROM sqlite_schema
                   WHERE {needs_effects} AND name = t.name AND lower(sql) GLOB '*on*[^a-z0-9_"]conflict[^a-z0-9_"]*'),
           ',resolves', '') ||
       iif(EXISTS (SELECT 1 FROM sqlite_schema c, pragma_foreign_key_list(c.name) k
                   WHERE {needs_effects} AND c.type = 'table' AND k."table" = t.name COLLATE NOCASE), ',referenced', ''),
       t.name
FROM pragma_table_list({:name}) t
WHERE t.schema = 'main' AND t.name = {:name} COLLATE NOCASE AND lower({:schema}) IN ('', 'main')
