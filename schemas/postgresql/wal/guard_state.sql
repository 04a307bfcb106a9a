-- Selects 1 if the event trigger of guard.sql is enabled, 0 if it is disabled, and no row if it is missing.
SELECT CAST(evtenabled IN ('O', 'A') AS integer) FROM pg_event_trigger WHERE evtname = 'qbridge_wal_guard'
