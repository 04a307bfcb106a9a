-- A part of a WITH clause, which follows a query `relation` with the column `oid`. A row of
-- `write_conflict` is a reason why updates and deletes of such a relation would fail, if a sync published
-- the relation with REPLICA IDENTITY FULL.
publisher AS (
    -- The publications that publish a relation's updates or deletes.
    SELECT relation.oid, p.oid AS publication_id, quote_ident(pubname) AS publication, prqual IS NOT NULL AS has_filter,
           prattrs IS NOT NULL AS has_columns, to_jsonb(p) ->> 'pubgencols' = 'n' AS omits_generated
    FROM relation CROSS JOIN pg_publication p
    CROSS JOIN LATERAL (SELECT relation.oid UNION SELECT pg_partition_ancestors(relation.oid)::oid) ancestor (oid)
    LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = ancestor.oid
    WHERE (pubupdate OR pubdelete)
      AND (puballtables OR r.oid IS NOT NULL OR EXISTS (
          SELECT FROM pg_publication_namespace JOIN pg_class c ON relnamespace = pnnspid
          WHERE pnpubid = p.oid AND c.oid = ancestor.oid))
), write_conflict (oid, publication_id, problem, fix) AS (
    SELECT attrelid, NULL::oid,
           format('column "%s" is virtual, so publishing the table would make its updates and deletes fail', attname),
           'make the column STORED, or use --capture triggers'
    FROM relation JOIN pg_attribute ON attrelid = relation.oid WHERE attgenerated = 'v' AND NOT attisdropped
    UNION ALL
    SELECT oid, publication_id,
           format('publication %s has a column list, so REPLICA IDENTITY FULL would make updates and deletes fail', publication),
           'remove that column list, or use --capture triggers'
    FROM publisher WHERE has_columns
    UNION ALL
    SELECT oid, publication_id,
           format('publication %s omits generated column "%s", so REPLICA IDENTITY FULL would make updates and deletes fail',
                  publication, attname),
           format('give publication %s the option publish_generated_columns = stored, or use --capture triggers', publication)
    FROM publisher JOIN pg_attribute ON attrelid = publisher.oid
    WHERE omits_generated AND attgenerated = 's' AND NOT attisdropped
)
