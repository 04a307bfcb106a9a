-- Columns: name, quoted name, quoted schema, error text, destructive side effect of a DELETE, traits,
-- id, table hint for a claim, schema
-- The server opens every table and view that a constant condition on its schema and name does not
-- exclude. So this query takes the exact name, and spelling.sql finds any other.
SELECT t.TABLE_NAME,
       CONCAT('`', REPLACE(t.TABLE_SCHEMA, '`', '``'), '`.`', REPLACE(t.TABLE_NAME, '`', '``'), '`'),
       CONCAT('`', REPLACE(t.TABLE_SCHEMA, '`', '``'), '`'),
       CASE WHEN t.TABLE_TYPE LIKE '%VIEW' THEN 'the relation is a view, not a table'
            WHEN COALESCE(t.ENGINE, '') <> 'InnoDB'
            THEN CONCAT('the storage engine is ', COALESCE(t.ENGINE, 'unknown'),
                        ', and only InnoDB tables can be moved safely') END,
       {details},
       t.TABLE_SCHEMA
FROM information_schema.TABLES t
WHERE t.TABLE_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE())
  AND t.TABLE_NAME = {:name}
LIMIT 1
