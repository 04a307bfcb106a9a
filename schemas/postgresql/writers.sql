-- Selects a list of the transactions that hold a writer's lock on {table} or on one of its sequences,
-- and are in the list {known} unless that is "all". PREPARE TRANSACTION can change a transaction's
-- virtual id, so a prepared transaction is always selected.
SELECT coalesce(string_agg(DISTINCT virtualtransaction, ','), '') FROM pg_catalog.pg_locks
WHERE mode = 'RowExclusiveLock'
  AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
  AND relation IN (SELECT CAST(to_regclass({:table}) AS oid)
                   UNION SELECT objid FROM pg_catalog.pg_depend
                   WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = to_regclass({:table}))
  AND (pid IS NULL OR string_to_array({:known}, ',') && ARRAY['all', virtualtransaction])
