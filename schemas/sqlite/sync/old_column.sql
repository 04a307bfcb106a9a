-- Selects a type and a collation under which a value compares as it does in {column}. The affinity
-- follows SQLite's rules, and UNION compares by the collation of its first operand.
SELECT CASE WHEN type LIKE '%INT%' THEN 'INTEGER'
            WHEN type LIKE '%CHAR%' OR type LIKE '%CLOB%' OR type LIKE '%TEXT%' THEN 'TEXT'
            WHEN type LIKE '%BLOB%' OR type = '' OR (type LIKE 'ANY' AND (SELECT "strict" FROM pragma_table_list({:name})))
            THEN 'BLOB'
            WHEN type LIKE '%REAL%' OR type LIKE '%FLOA%' OR type LIKE '%DOUB%' THEN 'REAL' ELSE 'NUMERIC' END
       || ' COLLATE ' ||
       (SELECT CASE count(*) WHEN 2 THEN 'NOCASE' WHEN 3 THEN 'RTRIM' ELSE 'BINARY' END
        FROM (SELECT {column} FROM {table} WHERE 0
              UNION SELECT 'ab' UNION SELECT 'AB' UNION SELECT 'Ab' UNION SELECT 'ab '))
FROM pragma_table_xinfo({:name}) WHERE cid = {index}
