-- Selects no row if the name {leaf} now belongs to another relation.
-- Columns: the first transaction id that had not ended, the ids of the running transactions, and with
-- {lists_writers} the ids of those that have written to the relation. A writer keeps its locks until
-- it is visible.
SELECT pg_snapshot_xmax(snapshot), array_to_string(ARRAY(SELECT pg_snapshot_xip(snapshot)), ','),
       CASE WHEN {lists_writers} THEN (
           WITH lock AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
           SELECT string_agg(transactionid::text, ',') FROM lock
           WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND virtualtransaction IN (
               SELECT virtualtransaction FROM lock
               WHERE relation = '{id}' AND mode = 'RowExclusiveLock'
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))) END
FROM pg_current_snapshot() AS snapshot WHERE to_regclass({:leaf})::oid = '{id}'
