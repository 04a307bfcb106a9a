-- Selects a row if the owner of the registry in {:schema} could not have synced the table {:id}, since
-- that role lacks the rights of the table's owner.
SELECT FROM pg_class registry, pg_class source
WHERE registry.relnamespace = CAST(CAST({:schema} AS text) AS regnamespace) AND registry.relname = 'qbridge_capture'
  AND source.oid = CAST({:id} AS oid) AND NOT pg_has_role(registry.relowner, source.relowner, 'MEMBER')
