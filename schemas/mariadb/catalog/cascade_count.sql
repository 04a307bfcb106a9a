-- For MySQL, whose data dictionary answers this quickly: the foreign keys through which a DELETE on
-- the table changes other rows.
SELECT COUNT(*) FROM information_schema.REFERENTIAL_CONSTRAINTS
WHERE UNIQUE_CONSTRAINT_SCHEMA = COALESCE(NULLIF({:schema}, ''), DATABASE())
  AND REFERENCED_TABLE_NAME = {:name} AND DELETE_RULE IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
