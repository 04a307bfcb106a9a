-- Columns: a trigger or a foreign key's action that a change of the table would fire; traits
SELECT 'trigger "' + name + '"', NULL FROM sys.triggers WHERE parent_id = CAST({:id} AS int) AND is_disabled = 0
UNION ALL
SELECT 'the action of foreign key "' + name + '"', NULL FROM sys.foreign_keys
WHERE referenced_object_id = CAST({:id} AS int) AND is_disabled = 0
  AND (delete_referential_action <> 0 OR update_referential_action <> 0)
