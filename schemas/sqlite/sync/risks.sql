-- Selects the ways in which rows can change without being captured.
-- Columns: whether new triggers alone can cause the gap, description, fix
WITH RECURSIVE generated_index AS (
    SELECT i.name FROM pragma_index_list({:name}) i, pragma_index_xinfo(i.name) x, pragma_table_xinfo({:name}) c
    WHERE i."unique" AND x.key AND c.cid = x.cid AND c.hidden > 1 LIMIT 1
), scan(remaining, depth, in_string, prefix, in_expression, expressions) AS (
    -- Collects the text of the generated columns' expressions, one character at a time. In that
    -- text, each character that cannot be part of a word is a space.
    SELECT lower(sql), 0, 0, '', 0, ' ' FROM sqlite_schema, generated_index
    WHERE type = 'table' AND tbl_name = {:name} COLLATE NOCASE
    UNION ALL
    SELECT substr(remaining, 2),
           depth + iif(in_string, 0, (remaining GLOB '(*') - (remaining GLOB ')*')),
           in_string <> (remaining GLOB '''*'),
           iif(unicode(remaining) <= 32, prefix, substr(prefix || substr(remaining, 1, 1), -2)),
           iif(depth = 1, prefix = 'as' AND remaining GLOB '(*', in_expression),
           expressions || iif(in_expression AND NOT in_string AND depth > 1,
                              iif(substr(remaining, 1, 1) GLOB '[]()"`[,+*/%<>=|&~!-]' OR unicode(remaining) <= 32,
                                  ' ', substr(remaining, 1, 1)), '')
    FROM scan WHERE remaining <> ''
)
SELECT 0, 'a row that REPLACE removes for index ' || i.name || ' fires no trigger, unless the'
       || ' writer sets PRAGMA recursive_triggers', 'use a unique index on plain columns, with no WHERE'
FROM pragma_index_list({:name}) i
WHERE "unique" AND (partial OR EXISTS (SELECT 1 FROM pragma_index_xinfo(i.name) WHERE cid = -2))
UNION ALL
SELECT 0, 'unique index ' || i.name || ' has a generated column that may depend on the automatic value of '
       || c.name || ', so a row that REPLACE removes for that index fires no trigger',
       'make that index not unique'
FROM generated_index i, scan, pragma_table_xinfo({:name}) c
WHERE remaining = '' AND c.pk = 1 AND instr(expressions, ' ' || lower(c.name) || ' ')
  AND NOT EXISTS (SELECT 1 FROM pragma_index_list({:name}) WHERE origin = 'pk')
UNION ALL
SELECT 1, 'BEFORE trigger ' || {:before_writer} || ' writes to the table, so a row that REPLACE then removes for a unique'
       || ' index would go unseen', 'make that an AFTER trigger'
WHERE {:before_writer} IS NOT NULL AND {:clashes} IS NOT NULL
