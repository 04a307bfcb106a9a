-- The columns of table.sql from the side effect of a DELETE to the table hint. A sync needs none of these
-- subqueries, and the server would create their temporary tables even under a false condition.
       (SELECT CONCAT(IF(r.DELETE_RULE = 'CASCADE', 'delete rows in "', 'erase references in "'),
                      r.TABLE_NAME, '"')
        FROM information_schema.REFERENTIAL_CONSTRAINTS r
        WHERE r.CONSTRAINT_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
          AND r.UNIQUE_CONSTRAINT_SCHEMA = t.TABLE_SCHEMA AND r.REFERENCED_TABLE_NAME = t.TABLE_NAME
          AND r.DELETE_RULE IN ('CASCADE', 'SET NULL', 'SET DEFAULT') LIMIT 1),
       CONCAT_WS(',',
           (SELECT 'triggers,fills' FROM information_schema.TRIGGERS g
            WHERE g.EVENT_OBJECT_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE())
              AND g.EVENT_OBJECT_TABLE = {:name} LIMIT 1),
           -- To discard a duplicate, an upsert does a no-op update of the row with the same key.
           IF(t.TABLE_TYPE = 'SYSTEM VERSIONED' OR EXISTS (
                  SELECT 1 FROM information_schema.TRIGGERS g
                  WHERE g.EVENT_OBJECT_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE())
                    AND g.EVENT_OBJECT_TABLE = {:name}
                    AND g.EVENT_MANIPULATION = 'UPDATE' AND g.TRIGGER_NAME NOT LIKE 'qbridge%'),
              'discards by lookup', NULL),
           -- MariaDB's Handler_delete counts a row once for the table and once for its partition.
           IF(t.CREATE_OPTIONS LIKE '%partitioned%' AND VERSION() LIKE '%MariaDB%', 'counts deletes twice', NULL),
           (SELECT 'referenced' FROM information_schema.REFERENTIAL_CONSTRAINTS r
            WHERE r.CONSTRAINT_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
              AND r.UNIQUE_CONSTRAINT_SCHEMA = t.TABLE_SCHEMA
              AND r.REFERENCED_TABLE_NAME = t.TABLE_NAME LIMIT 1),
           (SELECT CASE WHEN COUNT(DISTINCT s.INDEX_NAME) > 1 THEN 'other keys'
                        -- An upsert would treat a different key with the same prefix as a duplicate.
                        WHEN MAX(s.SUB_PART) > 0 THEN 'updates by lookup,discards by lookup' END
            FROM information_schema.STATISTICS s
            WHERE s.TABLE_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE())
              AND s.TABLE_NAME = {:name} AND s.NON_UNIQUE = 0)),
       t.TABLE_NAME,
       -- With any other index, a claim would lock every row that the claim sorts.
       (SELECT CONCAT(' FORCE INDEX (`', REPLACE(s.INDEX_NAME, '`', '``'), '`)')
        FROM information_schema.STATISTICS s
        WHERE s.TABLE_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE())
          AND s.TABLE_NAME = {:name} AND s.NON_UNIQUE = 0
          -- A hint cannot name an index that is invisible (MySQL) or ignored (MariaDB).
          /*!80000 AND s.IS_VISIBLE = 'YES' */ /*M!100600 AND s.IGNORED = 'NO' */
        GROUP BY s.INDEX_NAME HAVING MAX(s.NULLABLE = 'YES' OR s.COLUMN_NAME IS NULL) = 0
        ORDER BY s.INDEX_NAME = 'PRIMARY' DESC, s.INDEX_NAME LIMIT 1)
