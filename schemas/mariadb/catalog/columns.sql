-- Columns: name, kind, width, scale, position in the key, traits, read expression, write expression,
-- type, collation if different strings can compare equal, id of the members, sequence, sequence range,
-- declared type
SELECT c.COLUMN_NAME,
       CASE WHEN c.COLUMN_TYPE IN ('bit(1)', 'tinyint(1)') THEN 'boolean'
            WHEN c.DATA_TYPE IN ('tinyint', 'smallint', 'mediumint', 'int', 'bigint', 'year', 'bit')
            THEN 'integer'
            WHEN c.DATA_TYPE IN ('decimal', 'double', 'date', 'time') THEN c.DATA_TYPE
            WHEN c.DATA_TYPE = 'float' THEN 'single'
            WHEN c.DATA_TYPE = 'datetime' THEN 'timestamp'
            WHEN c.DATA_TYPE = 'timestamp' THEN 'zoned'
            WHEN c.DATA_TYPE = 'json' THEN 'json'
            WHEN c.DATA_TYPE IN ('uuid', 'inet4', 'inet6') THEN 'literal'
            WHEN c.CHARACTER_SET_NAME IS NULL THEN 'binary'
            ELSE 'text' END,
       CASE WHEN c.DATA_TYPE IN ('char', 'varchar', 'binary', 'tinytext', 'text', 'mediumtext')
            THEN c.CHARACTER_MAXIMUM_LENGTH
            WHEN c.DATA_TYPE = 'bit' THEN c.NUMERIC_PRECISION END,
       -- Even in strict mode, excess decimal places are silently rounded or truncated.
       CASE WHEN c.DATA_TYPE IN ('decimal', 'double', 'float') THEN c.NUMERIC_SCALE
            ELSE c.DATETIME_PRECISION END,
       s.SEQ_IN_INDEX,
       CONCAT_WS(',', 'nul,finite',
           CASE WHEN c.EXTRA LIKE '%VIRTUAL GENERATED%' OR c.EXTRA LIKE '%STORED GENERATED%'
                THEN 'generated'
                WHEN c.IS_NULLABLE = 'NO' AND c.COLUMN_DEFAULT IS NULL AND c.DATA_TYPE <> 'enum'
                     AND c.EXTRA NOT LIKE '%auto_increment%' THEN 'required' END,
           IF(c.IS_NULLABLE = 'NO', 'not null', NULL),
           IF(c.GENERATION_EXPRESSION IN ('ROW START', 'ROW END'), 'row version', NULL),
           IF(c.EXTRA LIKE '%auto_increment%', 'generates for null', NULL),
           IF(c.COLUMN_DEFAULT LIKE '%nextval(%', 'counter', NULL),
           IF(CONCAT_WS('', c.GENERATION_EXPRESSION, c.COLUMN_DEFAULT) LIKE '%`%', 'derived', NULL),
           IF(c.DATA_TYPE IN ('double', 'float') AND c.NUMERIC_SCALE IS NOT NULL, 'rounds fraction', NULL),
           IF(c.COLUMN_TYPE = 'tinyint(1)', 'integers', NULL),
           CASE c.DATA_TYPE WHEN 'timestamp' THEN CONCAT(IF(z.is_utc, 'utc', 'local time,no load'),
                                                         IF(c.IS_NULLABLE = 'NO', ',replaces null', ''))
                WHEN 'bit' THEN IF(c.NUMERIC_PRECISION > 1, 'bit field', NULL)
                WHEN 'binary' THEN 'fixed width' WHEN 'uuid' THEN 'uuid' WHEN 'char' THEN 'padded'
                WHEN 'longtext' THEN 'json if checked'
                WHEN 'enum' THEN 'enum' WHEN 'set' THEN 'set'
                -- MySQL's native JSON, which stores a number as a 64-bit integer or a double.
                WHEN 'json' THEN 'valid json,merges keys,approximate' END,
           IF(c.DATA_TYPE LIKE '%text' AND c.CHARACTER_SET_NAME LIKE 'utf8%', 'bytes', NULL),
           IF(c.CHARACTER_SET_NAME = 'sjis' AND NOT (s.SEQ_IN_INDEX IS NULL AND z.is_mariadb), 'no load', NULL),
           IF(c.DATA_TYPE NOT REGEXP 'blob|binary', 'opaque', NULL),
           IF(c.DATA_TYPE = 'year' AND c.COLUMN_TYPE <> 'year(2)', 'year', NULL),
           IF(c.DATA_TYPE IN ('enum', 'set') OR s.SUB_PART IS NOT NULL, 'unordered', NULL),
           IF(s.SUB_PART IS NOT NULL, 'key prefix', NULL),
           IF(c.CHARACTER_MAXIMUM_LENGTH > 255 OR (c.CHARACTER_MAXIMUM_LENGTH IS NULL
              AND c.NUMERIC_PRECISION IS NULL AND c.DATETIME_PRECISION IS NULL
              AND c.DATA_TYPE NOT IN ('date', 'year', 'uuid', 'inet4', 'inet6')), 'long', NULL)),
       -- By default, a FLOAT is sent with six digits and a TIMESTAMP in the session's time zone.
       -- A double's text has up to 34 characters. With no length, a temporary table would cut it to 22.
       CASE WHEN c.DATA_TYPE = 'bit' THEN 'CAST({value} AS UNSIGNED)'
            WHEN c.DATA_TYPE = 'float' THEN 'CAST(CAST({value} AS DOUBLE) AS CHAR(40))'
            -- With its D decimal places, a DOUBLE(M,D) would not equal itself in an index.
            WHEN c.DATA_TYPE = 'double' AND c.NUMERIC_SCALE IS NOT NULL THEN 'CAST({value} + 0e0 AS CHAR(40))'
            WHEN c.DATA_TYPE = 'double' THEN 'CAST({value} AS CHAR(40))'
            WHEN c.DATA_TYPE = 'timestamp' AND z.is_utc THEN 'CAST({value} AS CHAR)'
            WHEN c.DATA_TYPE = 'timestamp' THEN CONCAT('CAST(IF({value} = 0, {value}, ',
                'TIMESTAMP''1970-01-01 00:00:00'' + INTERVAL UNIX_TIMESTAMP({value}) SECOND) AS CHAR)')
            WHEN c.DATA_TYPE IN ('date', 'time', 'datetime', 'year', 'json') THEN 'CAST({value} AS CHAR)'
            -- The driver returns no data for an unsupported type, such as VECTOR.
            WHEN c.DATA_TYPE = 'vector' THEN 'CAST({value} AS BINARY)' END,
       CASE WHEN c.DATA_TYPE = 'bit' THEN 'CAST(CAST({value} AS DECIMAL(30)) AS UNSIGNED)'
            WHEN c.DATA_TYPE = 'decimal' AND s.SEQ_IN_INDEX IS NOT NULL
            THEN CONCAT('CAST({value} AS DECIMAL(65, ', c.NUMERIC_SCALE, '))')
            -- An instant whose local time maps to an earlier instant becomes an invalid value: see
            -- connectors/sql/core/local_time.h. With parameter arrays, the server would evaluate the
            -- subquery only for the first row, so such a table is not bulk loaded.
            WHEN c.DATA_TYPE = 'timestamp' AND NOT z.is_utc THEN CONCAT(
                '(SELECT CASE WHEN utc IS NULL OR utc LIKE ''0000%'' THEN utc',
                ' WHEN UNIX_TIMESTAMP(CONVERT_TZ(utc, ''+00:00'', @@time_zone)) * 1000000',
                ' = TIMESTAMPDIFF(MICROSECOND, TIMESTAMP''1970-01-01 00:00:00'', utc)',
                ' AND (@qbridge_required_zone IS NULL OR CONVERT_TZ(utc, ''+00:00'', @@time_zone)',
                ' = CONVERT_TZ(utc, ''+00:00'', @qbridge_required_zone))',
                ' THEN CONVERT_TZ(utc, ''+00:00'', @@time_zone) ELSE CONCAT(''UTC '', utc) END',
                ' FROM (SELECT CAST({value} AS CHAR) AS utc) qbridge_time)')
            -- Both 0x5C and 0x815F are read as a backslash, which the server would store as 0x815F. For a
            -- character that sjis lacks, MariaDB's CONVERT fails an INSERT or UPDATE, but not the comparison
            -- of a key. CONCAT fails both, but converts a parameter once, which prevents bulk loading.
            WHEN c.CHARACTER_SET_NAME = 'sjis' THEN CONCAT('REPLACE(',
                IF(s.SEQ_IN_INDEX IS NULL AND z.is_mariadb,
                   CONCAT('CONVERT({value} USING sjis) COLLATE ', c.COLLATION_NAME),
                   CONCAT('CONCAT({value}, _sjis '''' COLLATE ', c.COLLATION_NAME, ')')),
                ', _sjis x''815f'', _sjis x''5c'')')
            -- Text is compared as a DOUBLE, which few FLOATs equal.
            WHEN c.DATA_TYPE = 'float' AND s.SEQ_IN_INDEX IS NOT NULL
            THEN 'CAST({value} AS FLOAT)'
            WHEN c.DATA_TYPE = 'vector' THEN 'CAST({value} AS BINARY)' END,
       c.COLUMN_TYPE,
       NULLIF(CONCAT_WS(' ',
           CASE WHEN c.COLLATION_NAME NOT LIKE '%bin' THEN c.COLLATION_NAME
                WHEN c.DATA_TYPE = 'char' OR c.COLLATION_NAME NOT REGEXP '(nopad|0900)_bin'
                THEN 'rtrim' END,
           IF(s.SUB_PART IS NULL, NULL, CONCAT('prefix ', s.SUB_PART))), ''),
       NULL,
       IF(c.COLUMN_DEFAULT REGEXP '^nextval[(]`[^()]*`[)]$',
          SUBSTRING(c.COLUMN_DEFAULT, 9, CHAR_LENGTH(c.COLUMN_DEFAULT) - 9), NULL),
       NULL, IF(c.DATA_TYPE IN ('enum', 'set'), c.DATA_TYPE, c.COLUMN_TYPE)
FROM information_schema.COLUMNS c
CROSS JOIN (SELECT NOT {any_zone} AND IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)
                                      IN ('UTC', '+00:00') AS is_utc,
                   VERSION() LIKE '%MariaDB%' AS is_mariadb) z
-- Without DISTINCT the server would merge the subquery into the join, and then open every table.
LEFT JOIN (SELECT DISTINCT COLUMN_NAME, SEQ_IN_INDEX, SUB_PART FROM information_schema.STATISTICS
           WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name} AND INDEX_NAME = (
               SELECT INDEX_NAME FROM information_schema.STATISTICS
               WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name} AND NON_UNIQUE = 0
               GROUP BY INDEX_NAME HAVING MAX(NULLABLE = 'YES' OR COLUMN_NAME IS NULL) = 0
               ORDER BY INDEX_NAME = 'PRIMARY' DESC, INDEX_NAME LIMIT 1)) s
    -- System versioning appends the period end to each key, but current rows are unique without
    -- that column.
    ON s.COLUMN_NAME = c.COLUMN_NAME AND NOT c.GENERATION_EXPRESSION <=> 'ROW END'
WHERE c.TABLE_SCHEMA = {:schema} AND c.TABLE_NAME = {:name}
ORDER BY c.ORDINAL_POSITION
