-- Changes with the publication, its members and the sync's rows in the registry.
SELECT p.oid, p.xmin,
       (SELECT concat(count(*), ':', sum(r.oid::bigint + r.xmin::text::bigint)) FROM pg_publication_rel r WHERE prpubid = p.oid),
       (SELECT concat(count(*), ':', sum(xmin::text::bigint)) FROM {registry} WHERE log = '{log_name}'),
       (SELECT concat(count(*), ':', sum(xmin::text::bigint)) FROM pg_publication),
       (SELECT count(*) FROM pg_publication_rel WHERE prattrs IS NOT NULL)
FROM pg_publication p WHERE pubname = '{log_name}'
