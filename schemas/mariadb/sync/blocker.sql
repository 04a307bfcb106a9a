-- Selects the oldest open transaction, since the server does not list metadata locks. Requires the
-- PROCESS privilege.
SELECT CONCAT('an open transaction, of which the oldest is in session ', trx_mysql_thread_id)
FROM information_schema.INNODB_TRX WHERE trx_mysql_thread_id <> CONNECTION_ID() ORDER BY trx_started LIMIT 1
