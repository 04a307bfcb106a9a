-- Columns: name, kind, width, scale, position in the key, traits, read expression, write expression,
-- type, collation if different strings can compare equal
SELECT c.name,
       CASE WHEN y.name = 'bit' THEN 'boolean'
            WHEN y.name IN ('tinyint', 'smallint', 'int', 'bigint') THEN 'integer'
            WHEN y.name IN ('decimal', 'numeric', 'money', 'smallmoney') THEN 'decimal'
            WHEN y.name = 'float' THEN 'double'
            WHEN y.name = 'real' THEN 'single'
            WHEN y.name IN ('date', 'time') THEN y.name
            WHEN y.name IN ('datetime', 'datetime2', 'smalldatetime') THEN 'timestamp'
            WHEN y.name = 'datetimeoffset' THEN 'zoned'
            WHEN y.name IN ('binary', 'varbinary', 'image', 'timestamp') OR y.name IS NULL THEN 'binary'
            WHEN y.name IN ('uniqueidentifier', 'xml') THEN 'literal'
            ELSE 'text' END,
       CASE WHEN c.max_length < 0 THEN NULL
            WHEN y.name IN ('char', 'varchar', 'binary') THEN c.max_length
            WHEN y.name IN ('nchar', 'nvarchar') THEN c.max_length / 2 END,
       CASE WHEN y.name IN ('decimal', 'numeric', 'money', 'smallmoney', 'time', 'datetime',
                            'datetime2', 'smalldatetime', 'datetimeoffset') THEN c.scale END,
       (SELECT k.key_ordinal FROM sys.indexes i
        JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
        WHERE i.object_id = c.object_id AND i.is_primary_key = 1 AND k.column_id = c.column_id
          AND k.key_ordinal > 0),
       CASE WHEN y.name = 'timestamp' OR c.generated_always_type <> 0 THEN 'generated,row version'
            WHEN c.is_computed = 1 THEN 'generated'
            WHEN c.is_identity = 1 THEN 'fixed'
            WHEN c.is_nullable = 0 AND c.default_object_id = 0 THEN 'required' ELSE '' END +
       CASE WHEN c.max_length NOT BETWEEN 0 AND 510 OR y.name IN ('text', 'ntext', 'image')
            THEN ',long' ELSE '' END +
       CASE y.name WHEN 'datetime' THEN ',18000 ticks' WHEN 'smalldatetime' THEN ',1 tick'
                   WHEN 'binary' THEN ',fixed width' WHEN 'uniqueidentifier' THEN ',uuid'
                   WHEN 'char' THEN ',padded' WHEN 'nchar' THEN ',padded'
                   ELSE '' END + ',finite' +
       CASE WHEN y.name IS NULL THEN ',opaque' ELSE '' END +
       -- From SQL Server 2022, UNMASK can be granted on a single column.
       CASE WHEN c.is_masked = 1 AND COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'), 0) = 0
                 AND COALESCE(HAS_PERMS_BY_NAME(
                     QUOTENAME(OBJECT_SCHEMA_NAME(c.object_id)) + '.' + QUOTENAME(OBJECT_NAME(c.object_id)),
                     'OBJECT', 'UNMASK', c.name, 'COLUMN'), 0) = 0
            THEN ',masked' ELSE '' END +
       -- A character that a code page lacks would be stored as a question mark.
       CASE WHEN y.name IN ('char', 'varchar', 'text') AND c.collation_name NOT LIKE '%UTF8%'
            THEN ',ascii' ELSE '' END,
       -- Style 3 has all 17 digits, 2 has the four decimal places of money, and 126 and 127 are ISO
       -- 8601.
       CASE WHEN y.name IN ('float', 'real') THEN 'CONVERT(varchar(30), {value}, 3)'
            WHEN y.name IN ('money', 'smallmoney') THEN 'CONVERT(varchar(30), {value}, 2)'
            WHEN y.name IN ('decimal', 'numeric', 'time') THEN 'CONVERT(varchar(42), {value})'
            WHEN y.name = 'datetimeoffset' THEN 'CONVERT(varchar(40), {value}, 127)'
            WHEN y.name LIKE '%date%' THEN 'CONVERT(varchar(40), {value}, 126)'
            WHEN y.name IN ('xml', 'sql_variant') THEN 'CONVERT(nvarchar(max), {value})'
            WHEN y.name IS NULL THEN 'CONVERT(varbinary(max), {value})' END,
       -- Without a style, the legacy types parse a date according to the session's language.
       CASE WHEN y.name IN ('datetime', 'smalldatetime') THEN 'CONVERT(' + y.name + ', {value}, 121)' END,
       NULL,
       CASE WHEN c.collation_name NOT LIKE '%[_]BIN%' THEN c.collation_name END
FROM sys.columns c LEFT JOIN sys.types y ON y.user_type_id = c.system_type_id
WHERE c.object_id = CONVERT(int, {:id})
ORDER BY c.column_id
