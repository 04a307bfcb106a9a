-- Columns: name, quoted name, quoted schema, error text, destructive side effect of a DELETE, traits,
-- id, table hint for a claim
SELECT o.name, QUOTENAME(SCHEMA_NAME(o.schema_id), '"') + '.' + QUOTENAME(o.name, '"'),
       QUOTENAME(SCHEMA_NAME(o.schema_id), '"'),
       CASE WHEN o.type <> 'U' THEN 'the object is not an ordinary table'
            WHEN t.is_memory_optimized = 1 THEN 'the table is memory-optimized, so rows cannot be locked'
            WHEN EXISTS (SELECT 1 FROM sys.triggers g
                         WHERE g.parent_id = o.object_id AND g.is_instead_of_trigger = 1)
            THEN 'the table has an INSTEAD OF trigger, which can report a change that was not made' END,
       (SELECT TOP (1) CASE k.delete_referential_action WHEN 1 THEN 'delete rows in "'
                            ELSE 'erase references in "' END + OBJECT_NAME(k.parent_object_id) + '"'
        FROM sys.foreign_keys k
        WHERE k.referenced_object_id = o.object_id AND k.delete_referential_action <> 0),
       'triggers',
       CONVERT(varchar(12), o.object_id),
       -- READCOMMITTEDLOCK lets READPAST work where READ_COMMITTED_SNAPSHOT is on.
       ' WITH (UPDLOCK, READPAST, READCOMMITTEDLOCK)'
FROM sys.objects o LEFT JOIN sys.tables t ON t.object_id = o.object_id
WHERE o.object_id = OBJECT_ID(COALESCE(QUOTENAME(NULLIF({:schema}, '')) + '.', '') + QUOTENAME({:name}))
