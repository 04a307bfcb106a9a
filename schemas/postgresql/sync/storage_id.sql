-- Changes when the table is rewritten or truncated. The fingerprint covers its partitions.
SELECT CAST(relfilenode AS text) FROM pg_class WHERE oid = to_regclass({:table})
