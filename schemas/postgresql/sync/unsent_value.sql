-- Selects a row if a new column may hold a value that was not captured under the column's current
-- name: a default, a virtual value, or one that is older than the column's last alteration. A default
-- that was set later counts too, since a replica could give it to rows that were sent without the column.
SELECT 1 FROM pg_attribute a
WHERE attrelid IN (SELECT to_regclass({:table}) UNION SELECT relid FROM pg_partition_tree(to_regclass({:table})))
  AND attname = CAST({:column_name} AS name) AND (atthasmissing OR atthasdef OR attgenerated <> '')
UNION ALL
SELECT 1 FROM {table} AS qbridge
WHERE num_nonnulls(qbridge.{column}) > 0 AND age(qbridge.xmin) NOT BETWEEN 0 AND (
    SELECT age(a.xmin) - 1 FROM pg_attribute a
    WHERE attrelid = to_regclass({:table}) AND attname = CAST({:column_name} AS name))
LIMIT 1
