-- A number that changes soon after a write to the table or one of its children. A session reports its
-- statistics when a transaction ends, but at most once a second.
WITH RECURSIVE tree (relation) AS (
    SELECT CAST(to_regclass({:table}) AS oid)
    UNION SELECT inhrelid FROM tree JOIN pg_catalog.pg_inherits ON inhparent = relation
)
SELECT sum(pg_stat_get_tuples_inserted(relation) + pg_stat_get_tuples_updated(relation)) FROM tree
