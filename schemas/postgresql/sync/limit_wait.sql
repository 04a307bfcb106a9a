-- Starts a transaction that changes the triggers. This lock blocks no writer, and waiting for the
-- lock cancels an autovacuum. Writers queue behind a request for any stronger lock, so those
-- requests have a short timeout.
DO $qbridge$ BEGIN
    LOCK TABLE {table_in_body} IN SHARE UPDATE EXCLUSIVE MODE;
EXCEPTION WHEN undefined_table OR invalid_schema_name THEN
END $qbridge$

SET LOCAL lock_timeout = '80ms'
