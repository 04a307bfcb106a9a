-- Fails if a name, a constant or an operator of {condition} cannot be resolved. PREPARE neither plans nor
-- runs the statement, so it calls no function. See status/stored_condition.c.
DO $qbridge$ BEGIN
    SET LOCAL lock_timeout = '100ms';
    SET LOCAL standard_conforming_strings = on;
    EXECUTE E'PREPARE qbridge_condition AS SELECT FROM {table} WHERE ({condition})';
    DEALLOCATE qbridge_condition;
EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN
END $qbridge$
