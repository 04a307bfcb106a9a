-- Selects a row if transaction {xid} may have altered relation {id}, and is not visible yet. The server
-- streams a transaction before other sessions see it, and releases its locks only after they do.
SELECT 1 FROM pg_locks GROUP BY virtualtransaction
HAVING bool_or(transactionid::text = '{xid}' AND mode = 'ExclusiveLock')
   AND bool_or(relation = '{id}' AND mode = 'AccessExclusiveLock')
