-- Selects a row if a partition that is not among {known_tokens} may have rows. See fingerprint.sql.
SELECT 1 FROM pg_partition_tree(to_regclass({:table})) part
JOIN pg_inherits i ON inhrelid = part.relid JOIN pg_class c ON c.oid = part.relid
WHERE concat(relfilenode, '@', i.xmin) NOT IN (SELECT unnest(string_to_array({:known_tokens}, ',')))
  AND EXISTS (SELECT FROM pg_partition_tree(part.relid) leaf WHERE isleaf AND pg_relation_size(leaf.relid) > 0)
LIMIT 1
