-- Selects a row if a relation of {identities}, which leaves.sql describes, exists outside the publication.
SELECT 1 FROM pg_class c
WHERE c.oid = ANY (ARRAY(SELECT jsonb_object_keys(CAST({:identities} AS jsonb))::oid)) AND NOT EXISTS (
    SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid AND pubname = '{log_name}')
LIMIT 1
