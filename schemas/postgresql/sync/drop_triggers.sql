-- Drops the triggers by name, since their table may have been renamed.
DO $qbridge$ DECLARE installed record; BEGIN
    FOR installed IN SELECT tgname, tgrelid::regclass FROM pg_trigger
                     WHERE tgname IN ('!{trigger}', '!{trigger}_t', '!!{trigger}', '!!{trigger}_d',
                                      '!!{trigger}_m', '!!{trigger}_t')
                     ORDER BY oid LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', installed.tgname, installed.tgrelid);
    END LOOP;
    FOR installed IN SELECT oid::regprocedure AS routine FROM pg_proc
                     WHERE proname = '{trigger}_match' AND pg_has_role(proowner, 'USAGE') LOOP
        EXECUTE format('DROP FUNCTION %s CASCADE', installed.routine);
    END LOOP;
END $qbridge$
