-- Columns: name, kind, width, scale, position in the key, traits, read expression, write expression,
-- type, collation if different strings can compare equal, three unused columns, declared type
-- The kind follows the declared type, and "approximate" follows SQLite's rules of affinity.
-- Without a primary key, the key is the first unique index of whole NOT NULL columns.
WITH key_index AS (
    SELECT i.name, i.origin FROM pragma_index_list({:id}) i
    WHERE i.origin = 'pk' OR (
        i."unique" AND NOT i.partial AND NOT EXISTS (SELECT 1 FROM pragma_table_xinfo({:id}) WHERE pk > 0)
        AND NOT EXISTS (
            SELECT 1 FROM pragma_index_xinfo(i.name) x LEFT JOIN pragma_table_xinfo({:id}) c USING (cid)
            WHERE x.key AND NOT coalesce(c."notnull" AND c.hidden = 0, 0)))
    ORDER BY i.seq DESC LIMIT 1
), key_part AS (
    SELECT x.cid, x.seqno, x.coll, i.origin FROM key_index i, pragma_index_xinfo(i.name) x WHERE x.key
)
SELECT name,
       CASE WHEN type LIKE 'BOOL%' OR type IN ('BIT', 'BIT(1)') THEN 'boolean'
            WHEN type LIKE 'DEC%' OR type LIKE 'NUMERIC%' OR type LIKE 'MONEY%' THEN 'decimal'
            WHEN type LIKE 'JSON%' THEN 'json'
            WHEN type LIKE 'TIMESTAMPTZ%' OR type LIKE '%WITH TIME ZONE' THEN 'zoned'
            WHEN type LIKE 'TIMESTAMP%' OR type LIKE 'DATETIME%' THEN 'timestamp'
            WHEN type = 'DATE' THEN 'date'
            WHEN type LIKE 'INTERVAL%' OR type LIKE '%POINT' THEN 'any'
            WHEN type LIKE '%INT%' THEN 'integer'
            WHEN textual THEN 'text'
            WHEN type LIKE '%BLOB%' OR type LIKE '%BINARY%' OR type = 'BYTEA' THEN 'binary'
            WHEN type LIKE '%REAL%' OR type LIKE '%FLOA%' OR type LIKE '%DOUB%' THEN 'double'
            ELSE 'any' END,
       iif(textual AND type LIKE '%CHAR%(%', CAST(substr(type, instr(type, '(') + 1) AS INTEGER), NULL),
       NULL,
       coalesce(nullif(pk, 0), (SELECT seqno + 1 FROM key_part k WHERE k.cid = c.cid AND origin <> 'pk')),
       'dynamic,nul' ||
       CASE WHEN textual THEN ',text affinity'
            WHEN type = '' OR (type LIKE '%BLOB%' AND type NOT LIKE '%INT%') THEN ''
            WHEN type = 'ANY' AND (SELECT "strict" FROM pragma_table_list({:id})) THEN ''
            ELSE ',approximate' END ||
       iif(hidden IN (2, 3), ',generated', '') ||
       iif(is_row_id, ',row id,generates for null,not null', iif("notnull", ',not null', ',null')) ||
       iif("notnull" AND dflt_value IS NULL AND hidden = 0 AND NOT is_row_id, ',required', '') ||
       iif(textual OR type IN ('', 'ANY') OR type LIKE '%BLOB%' OR type LIKE 'JSON%'
           OR type LIKE '%BINARY%' OR type = 'BYTEA', ',long', ''),
       -- The driver rounds reals, truncates text at a NUL, and cannot distinguish a blob from text.
       -- For the smallest reals, quote() can return the digits of an adjacent value.
       iif(is_row_id, NULL,
           'CASE typeof({value}) WHEN ''text'' THEN iif(instr({value}, char(0)), ''h'
           || (SELECT iif(encoding = 'UTF-8', '', encoding || ':') FROM pragma_encoding) || ''' || hex({value}),'
           || ' ''t'' || {value}) WHEN ''real'' THEN ''r'' || iif(abs({value}) BETWEEN 5e-324 AND 1e-280,'
           || ' printf(''%!.20e'', {value}), quote({value}))'
           || ' WHEN ''blob'' THEN ''x'' || hex({value}) ELSE {value} END'),
       NULL, NULL,
       (SELECT nullif(lower(coll), 'binary') FROM key_part k WHERE k.cid = c.cid),
       NULL, NULL, NULL, type
FROM (SELECT cid, name, upper(type) AS type, "notnull", dflt_value, pk, hidden,
             type NOT LIKE '%INT%' AND (type LIKE '%CHAR%' OR type LIKE '%CLOB%' OR type LIKE '%TEXT%')
                 AS textual,
             pk = 1 AND NOT EXISTS (SELECT 1 FROM pragma_index_list({:id}) WHERE origin = 'pk')
                 AS is_row_id
      FROM pragma_table_xinfo({:id}) WHERE hidden <> 1) c
ORDER BY cid
