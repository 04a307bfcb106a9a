-- Lasts until the end of the transaction.
SELECT set_config('session_replication_role', 'replica', true)
