-- The row of columns.sql for an expression, whose type only the driver reports.
SELECT '',
       CASE WHEN type REGEXP '^(tinyint|smallint|mediumint|int|integer|bigint|year|bit)( |$)' THEN 'integer'
            WHEN type IN ('decimal', 'date', 'time') THEN type
            WHEN type IN ('double', 'float') THEN 'double'
            WHEN type = 'datetime' THEN 'timestamp'
            WHEN type = 'timestamp' THEN 'zoned'
            WHEN type REGEXP 'blob|binary|geometry' THEN 'binary'
            ELSE 'text' END,
       NULL, NULL, NULL,
       CONCAT('nul,finite', IF(type REGEXP 'char|text|blob|binary|geometry', ',long', '')),
       CASE WHEN type = 'bit' THEN 'CAST({value} AS UNSIGNED)'
            WHEN type IN ('double', 'float') THEN 'CAST({value} + 0e0 AS CHAR(40))'
            WHEN type = 'timestamp' THEN CONCAT('CAST(IF({value} = 0, {value}, ',
                'TIMESTAMP''1970-01-01 00:00:00'' + INTERVAL UNIX_TIMESTAMP({value}) SECOND) AS CHAR)')
            WHEN type IN ('date', 'time', 'datetime', 'year') THEN 'CAST({value} AS CHAR)'
            -- The conversion warns of text that has no UTF-8 form.
            WHEN type REGEXP 'char|text|enum|set' THEN 'CONVERT({value} USING utf8mb4)' END,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM (SELECT LOWER({:type}) AS type) expression
