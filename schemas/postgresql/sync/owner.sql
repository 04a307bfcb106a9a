-- _write() uses the other objects with its owner's privileges, whichever role has upgraded them or
-- has been given the log.
DO $qbridge$ DECLARE
    log_owner CONSTANT regrole := relowner FROM pg_class WHERE oid = E'{log_literal}'::regclass;
    routine regprocedure;
BEGIN
    EXECUTE format('ALTER TABLE %s OWNER TO %s', E'{log_literal}_order'::regclass, log_owner);
    FOREACH routine IN ARRAY ARRAY[{functions}]::regproc[] LOOP
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', routine, log_owner);
    END LOOP;
END $qbridge$
