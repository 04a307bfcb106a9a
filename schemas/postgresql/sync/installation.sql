-- Selects the OIDs of the log's schema and of the log, and the body of _write() if that function exists.
SELECT relnamespace, c.oid, (SELECT prosrc FROM pg_proc
                             WHERE pronamespace = relnamespace AND proname = '{log_name}_write' AND pronargs = 0)
FROM pg_class c WHERE c.oid = to_regclass({:log})
