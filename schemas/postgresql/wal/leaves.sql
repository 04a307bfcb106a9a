-- Selects the relations that store the rows of {table}, and those that did when {identities} was
-- written. That is a JSON object with each one's original replica identity: d, n, f or an index's oid.
-- {sources} has the names of the sync's tables.
-- Columns: oid, name, role (leaf, former or covered), membership (none, whole or filtered), replica
-- identity, version, the clause that restores the identity, whether it is in {identities}, whether
-- publishing it makes writes fail, error text, fix
WITH tree AS (
    SELECT relid::oid AS oid, level FROM pg_partition_tree(to_regclass({:table}))
    UNION SELECT to_regclass({:table})::oid, 0
), stored (identities) AS (
    SELECT CAST({:identities} AS jsonb)
), relation AS (
    SELECT c.oid, c.oid::regclass AS name, relreplident, relpersistence, relkind, relowner,
           c.oid IN (SELECT oid FROM tree) IS TRUE AS is_leaf, identities ->> c.oid::text AS original,
           r.oid AS member_id, prqual IS NOT NULL OR prattrs IS NOT NULL AS is_filtered
    FROM stored, pg_class c LEFT JOIN pg_publication_rel r
        ON prrelid = c.oid AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = '{log_name}')
    WHERE relkind IN ('r', 'f')
      AND c.oid = ANY (ARRAY(SELECT oid FROM tree UNION SELECT jsonb_object_keys(identities)::oid FROM stored))
), {write_conflicts}
SELECT relation.oid, name,
       CASE WHEN NOT is_leaf THEN 'former'
            WHEN EXISTS (SELECT FROM pg_partition_ancestors(to_regclass({:table})) ancestor
                         WHERE relid <> to_regclass({:table})
                           AND relid IN (SELECT to_regclass(unnest(CAST({:sources} AS text[])))))
            THEN 'covered' ELSE 'leaf' END,
       CASE WHEN member_id IS NULL THEN 'none' WHEN is_filtered THEN 'filtered' ELSE 'whole' END,
       coalesce((SELECT indexrelid::text FROM pg_index WHERE indrelid = relation.oid AND indisreplident),
                replace(relreplident::text, 'i', 'n')),
       concat(member_id, ARRAY(SELECT xmin FROM pg_inherits
                               WHERE inhrelid IN (SELECT pg_partition_ancestors(relation.oid))
                                 AND inhrelid IN (SELECT oid FROM tree WHERE level > 0) ORDER BY inhrelid)),
       -- Another publication may have come to depend on FULL.
       CASE WHEN relreplident = 'f' AND original <> 'f' AND (is_leaf OR member_id IS NOT NULL) AND NOT EXISTS (
                SELECT FROM publisher
                WHERE publisher.oid = relation.oid AND publication <> '{log_name}' AND breaks_writes IS NOT TRUE
                  AND (has_filter OR starts_with(publication, 'qbridge_wal_') OR identity_index IS NULL))
            THEN CASE WHEN original = 'n' THEN 'NOTHING'
                      WHEN original <> 'd' AND identity_index IS NOT NULL THEN 'USING INDEX ' || identity_index
                      ELSE 'DEFAULT' END END,
       CAST(original IS NOT NULL AS integer), CAST(breaks_writes AS integer), problem, fix
FROM relation LEFT JOIN LATERAL (
    SELECT quote_ident(relname) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = relation.oid AND indimmediate
      AND (indexrelid::text = original OR (indisprimary AND original = 'd'))
) identity (identity_index) ON true LEFT JOIN LATERAL (
    SELECT true, problem, fix FROM write_conflict
    WHERE write_conflict.oid = relation.oid AND NOT EXISTS (
        SELECT FROM pg_publication p WHERE p.oid = publication_id AND pubname = '{log_name}')
    UNION ALL
    SELECT false, format('column "%s" is generated only in partition %s, so the write-ahead log omits it', a.attname, name),
           'use --capture triggers'
    FROM pg_attribute a JOIN pg_attribute parent ON parent.attrelid = to_regclass({:table}) AND parent.attname = a.attname
    WHERE a.attrelid = relation.oid AND a.attgenerated <> parent.attgenerated
      AND current_setting('server_version_num')::integer < 180000
    UNION ALL
    SELECT false, format('%s is unlogged or foreign, so its changes are not in the write-ahead log', name),
           'make it an ordinary, logged table'
    WHERE relpersistence <> 'p' OR relkind <> 'r'
    UNION ALL
    SELECT false, format('role %I does not own %s, and so may not publish it', current_user, name),
           format('run the sync as role %s, or as a superuser', relowner::regrole)
    WHERE NOT pg_has_role(relowner, 'USAGE')
    LIMIT 1
) refusal (breaks_writes, problem, fix) ON true
ORDER BY relation.oid
