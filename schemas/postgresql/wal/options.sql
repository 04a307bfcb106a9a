-- Selects the publication's options. From PostgreSQL 18, an update of a table with REPLICA IDENTITY
-- FULL fails unless its generated columns are published.
SELECT concat('publish = ''insert, update, delete, truncate'', publish_via_partition_root = false',
              CASE WHEN current_setting('server_version_num')::integer >= 180000
                   THEN ', publish_generated_columns = stored' END)
