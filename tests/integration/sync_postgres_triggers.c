/* PostgreSQL's triggers cache the catalog, number changes in blocks and run under the writer's
 * settings. None of that may change what they log. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

static void expect_messages(const char *expected, const char *filter)
{
    expect_output(expected, SYNC "t >&2 && $UNSANITIZED peek q | jq -c '%s' | paste -sd ' '",
                  filter);
}

TEST(a_session_logs_the_columns_that_each_alteration_leaves)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_replica("t", "");
    expect_ok("$SQL <<<'INSERT INTO t VALUES (1, 1); ALTER TABLE t RENAME v TO w;"
              " INSERT INTO t VALUES (2, 2); BEGIN; ALTER TABLE t RENAME w TO v;"
              " INSERT INTO t VALUES (3, 3); ALTER TABLE t ALTER v TYPE text;"
              " INSERT INTO t VALUES (4, 4), (5, 5); COMMIT'");
    expect_messages("{\"v\":1} {\"w\":2} {\"v\":3} {\"v\":\"4\"} {\"v\":\"5\"}",
                    "select(.op == \"c\").after | del(.id)");
}

TEST(an_old_snapshot_leaves_no_outdated_columns_in_the_session)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_replica("t", "");
    expect_ok("psql -qX -v ON_ERROR_STOP=1 \"$DB\" <<'END'\n"
              "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;\n"
              "\\! echo 'ALTER TABLE t RENAME v TO w' | $SQL\n"
              "INSERT INTO t VALUES (1, 1); COMMIT; INSERT INTO t VALUES (2, 2);\nEND");
    expect_messages("{\"id\":2,\"w\":2}", "select(.op == \"c\" and .key.id == 2).after");
}

TEST(a_snapshot_that_is_older_than_the_triggers_does_not_skip_their_condition)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE TABLE child (id integer REFERENCES t)");
    expect_ok("psql -qX -v ON_ERROR_STOP=1 \"$DB\" <<END\n"
              "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;\n"
              "\\! " SYNC "t --where 'v > 0'\n"
              "INSERT INTO t VALUES (1, 0); COMMIT;\n"
              "INSERT INTO t VALUES (2, 0); INSERT INTO t VALUES (3, 1);\nEND");
    expect_messages("3", ".key.id");
}

TEST(the_writers_settings_do_not_change_a_value)
{
    static const char *const cases[][3] = {
        {"date", "'2001-02-03'", "DateStyle = 'SQL, DMY'"},
        {"timestamp[]", "'{2001-02-03 04:05}'", "DateStyle = German"},
        {"ratio", "1.0 / 3", "extra_float_digits = -10"},
        {"bytea", "'a'", "bytea_output = escape"},
        {"interval", "'-1 day 2 hours'", "IntervalStyle = sql_standard"},
        {"regclass", "'copy'", "search_path = public"}};
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE DOMAIN ratio AS double precision");
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        run_sql("DROP TABLE t; CREATE TABLE t (id integer PRIMARY KEY, v %s);"
                "INSERT INTO t VALUES (1, %s)",
                cases[i][0], cases[i][1]);
        expect_ok("$UNSANITIZED queue purge q && " SYNC "t");
        run_sql("SET %s; UPDATE t SET id = 2; INSERT INTO t SELECT generate_series(3, 4), v FROM t",
                cases[i][2]);
        expect_output("4 1", SYNC "t >&2 && $UNSANITIZED peek q | jq -rs 'map(.after.v // empty)"
                                  " | \"\\(length) \\(unique | length)\"'");
    }
}

/* Shadows the common operators with ones that fail in a SECURITY DEFINER function. */
static const char SHADOWING_SCHEMA[] =
    "CREATE SCHEMA shadow; DO $$ DECLARE item record;"
    " types oid[] := '{text,int4,int8,oid,float8}'::regtype[]; BEGIN"
    " FOR item IN SELECT oprname, oprleft::regtype, oprright::regtype, oprresult::regtype"
    "  FROM pg_operator WHERE oprname ~ '^([-+*/=<>|~]+)$' AND oprleft = ANY (types) AND"
    "  oprright = ANY (types) LOOP"
    "  EXECUTE format('CREATE OR REPLACE FUNCTION shadow.%I(%s, %s) RETURNS %s LANGUAGE plpgsql AS"
    " $f$ BEGIN IF current_user OPERATOR(pg_catalog.<>) session_user THEN RAISE ''shadowed'';"
    " END IF; RETURN $1 OPERATOR(pg_catalog.%s) $2; END $f$', item.oprname, item.oprleft,"
    " item.oprright, item.oprresult, item.oprname);"
    "  EXECUTE format('CREATE OPERATOR shadow.%s (FUNCTION = shadow.%1$I, LEFTARG = %s,"
    " RIGHTARG = %s)', item.oprname, item.oprleft, item.oprright);"
    " END LOOP; END $$";

TEST(the_writers_search_path_resolves_no_name_of_the_trigger_function)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS ", d date, f real, b bytea");
    expect_replica("t", "");
    run_sql("%s", SHADOWING_SCHEMA);
    run_sql("CREATE ROLE shadower LOGIN; GRANT USAGE ON SCHEMA shadow TO shadower;"
            "GRANT ALL ON t TO shadower");
    expect_ok(
        "PGOPTIONS='-c search_path=shadow,pg_catalog,public' psql -qX -v ON_ERROR_STOP=1"
        " \"${DB/postgres@/shadower@}\" <<<'CREATE TEMP TABLE text (); INSERT INTO t VALUES (1);"
        " TRUNCATE t; INSERT INTO t VALUES (2), (3); DELETE FROM t'");
    expect_replica("t", "c1 t c2 c3 d2 d3");
    expect_sql("",
               "SELECT word[1] FROM pg_proc p, regexp_matches(regexp_replace(prosrc, '--.*', '',"
               " 'gn'), '(?<![.\\w])(\\w+)\\(', 'g') word WHERE proname ~ '_(write|allocate)$'"
               " AND proname ~ '^qbridge' AND word[1] NOT IN ('OPERATOR', 'coalesce', 'varchar')");
}

TEST(a_bulk_statement_keeps_lastval_for_each_trigger)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE ROLE bulk_owner LOGIN; GRANT ALL ON SCHEMA public TO bulk_owner;"
            "ALTER TABLE t OWNER TO bulk_owner; CREATE SEQUENCE ids START 70;"
            "CREATE FUNCTION check_lastval() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " ASSERT lastval() = currval('ids'); PERFORM nextval('ids'); RETURN NULL; END $$;"
            "CREATE TRIGGER check_lastval AFTER INSERT ON t FOR EACH ROW"
            " EXECUTE FUNCTION check_lastval()");
    expect_ok("DB=${DB/postgres@/bulk_owner@}; " SYNC "t");
    expect_sql("569", "INSERT INTO t SELECT n, nextval('ids') FROM generate_series(1, 250) n;"
                      "SELECT lastval()");
    expect_replica("t", nullptr);
}

TEST(tables_that_share_a_log_can_interleave_their_blocks)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE TABLE audit (id serial PRIMARY KEY);"
            "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " INSERT INTO audit SELECT FROM generate_series(1, 5); RETURN NULL; END $$;"
            "CREATE TRIGGER audit AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id %% 3 = 0)"
            " EXECUTE FUNCTION audit()");
    expect_ok(SYNC "t --table audit");
    run_sql("INSERT INTO t SELECT generate_series(1, 210)");
    expect_output("moved 560 changes", SYNC "t --table audit");
    expect_output("true", "$UNSANITIZED peek q | jq -s 'map(select(.source.table == \"t\").key.id)"
                          " == [range(1; 211)]'");
}

TEST(a_writer_cannot_choose_a_sequence_number)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_replica("t", "");
    const char *setting = run_sql("SELECT substring(pg_get_triggerdef(oid) FROM 'qb[.]\\w+')"
                                  " FROM pg_trigger WHERE tgqual IS NOT NULL LIMIT 1");
    run_sql("INSERT INTO t VALUES (1, 1);"
            "INSERT INTO t VALUES (2, 2) RETURNING set_config('%s', '-1 -5', true);"
            "INSERT INTO t VALUES (3, 3) RETURNING set_config('%s', '-1 999999', true);"
            "INSERT INTO t VALUES (4, 4)",
            setting, setting);
    expect_replica("t", "c1 c2 c3 c4");
}

TEST(disabling_any_one_trigger_fails_no_write_and_hides_no_change)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_replica("t", "");
    for (int i = 0; i < 3; i++) {
        run_sql("ALTER TABLE t DISABLE TRIGGER \"%s\"; INSERT INTO t VALUES (1, 1), (2, 2);"
                "DELETE FROM t WHERE id < 3; INSERT INTO t VALUES (%d, 0)",
                run_sql("SELECT tgname FROM pg_trigger WHERE tgtype & 1 = 1 ORDER BY 1"
                        " OFFSET %d LIMIT 1",
                        i),
                10 + i);
        expect_error(0, "changes may have been missed", SYNC "t");
        expect_replica("t", nullptr);
    }
}

/* Switches to a new database that is restored from a dump of the current one. */
static void restore_dump(const char *options)
{
    expect_ok("\"$(\"$SOURCE/scripts/postgres\" bin)/pg_dump\" %s \"$DB\" >dump.sql", options);
    use_new_database(POSTGRES, LIBPQ);
    expect_ok("$SQL <dump.sql");
}

TEST(triggers_from_a_schema_dump_log_nothing)
{
    static const char *const layouts[] = {"SELECT", "DROP TABLE t; CREATE TABLE t (" COLUMNS
                                                    ") PARTITION BY RANGE (id);"
                                                    "CREATE TABLE leaf PARTITION OF t DEFAULT"};
    for (size_t i = 0; i < QB_COUNT(layouts); i++) {
        use_sync_database(POSTGRES, LIBPQ, COLUMNS);
        run_sql("%s", layouts[i]);
        expect_replica("t", "");
        const char *log = get_log_name();
        restore_dump("--schema-only");
        run_sql("INSERT INTO t VALUES (1, 1); INSERT INTO t VALUES (2, 2), (3, 3);"
                "UPDATE t SET v = 0; DELETE FROM t WHERE id = 1; TRUNCATE t");
        expect_sql("0", "SELECT count(*) FROM %s", log);
    }
}

TEST(a_restored_source_sends_its_pending_changes_and_then_a_truncation)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_replica("t", "");
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    restore_dump("");
    run_sql("DELETE FROM t WHERE id = 1");
    expect_error(0, "changes may have been missed", SYNC "t");
    run_sql("INSERT INTO t VALUES (3, 3)");
    expect_replica("t", "c1 c2 t r2 c3");
}

/* Syncs "t" to a log in the schema "logs". */
static void use_log_schema(void)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE SCHEMA logs; INSERT INTO t VALUES (1, 1)");
    expect_ok("PGOPTIONS='-c search_path=logs' " SYNC "public.t");
    expect_replica("t", "r1");
}

TEST(renaming_the_logs_schema_fails_no_write_and_hides_no_change)
{
    use_log_schema();
    run_sql("INSERT INTO t VALUES (2, 2); ALTER SCHEMA logs RENAME TO \"new$ 'logs\";"
            "DELETE FROM t; INSERT INTO t VALUES (3, 3), (4, 4)");
    expect_replica("t", "c2 t r3 r4");
    run_sql("DELETE FROM t WHERE id = 3");
    expect_replica("t", "d3");
    run_sql("BEGIN; ALTER SCHEMA \"new$ 'logs\" RENAME TO logs; UPDATE t SET v = 0;"
            "ALTER SCHEMA logs RENAME TO \"new$ 'logs\"; INSERT INTO t VALUES (5, 5); COMMIT");
    expect_replica("t", "c5 t r4 r5");
}

TEST(a_table_in_a_renamed_or_other_schema_starts_with_a_truncation)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_replica("t", "");
    run_sql("ALTER SCHEMA public RENAME TO shop; INSERT INTO shop.t VALUES (1, 1)");
    expect_ok(SYNC "shop.t");
    run_sql("INSERT INTO shop.t VALUES (2, 2); CREATE SCHEMA public;"
            "ALTER TABLE shop.t SET SCHEMA public; DELETE FROM t WHERE id = 1");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "t r1 c2 d1 t r2");
}

TEST(a_schema_that_takes_the_former_name_is_not_used)
{
    use_log_schema();
    const char *log = run_sql("SELECT log FROM logs.qbridge_capture WHERE state = 'live'");
    run_sql("CREATE SCHEMA other; CREATE TABLE other.%s (LIKE logs.%s);"
            "CREATE FUNCTION other.%s_relation(anyelement) RETURNS regclass LANGUAGE plpgsql AS"
            " 'BEGIN RAISE ''function ran''; END'",
            log, log, log);
    run_sql("INSERT INTO t VALUES (2, 2); ALTER SCHEMA logs RENAME TO former;"
            "ALTER SCHEMA other RENAME TO logs; TRUNCATE t; DROP SCHEMA logs CASCADE;"
            "ALTER SCHEMA former RENAME TO logs");
    expect_replica("t", "c2 t");
}

TEST(moving_renaming_or_dropping_the_log_fails_no_write_and_hides_no_change)
{
    static const char *const actions[] = {"SET SCHEMA public", "RENAME TO renamed"};
    use_log_schema();
    const char *log = run_sql("SELECT log FROM logs.qbridge_capture WHERE state = 'live'");
    for (size_t i = 0; i < QB_COUNT(actions); i++) {
        run_sql("ALTER TABLE logs.%s %s; UPDATE t SET v = v + 1", log, actions[i]);
        expect_exit(1, SYNC "t 2>error");
        expect_ok("sed -n 's/.*hint: run: //p' error | $SQL");
        expect_replica("t", "t r1");
    }
    run_sql("DROP TABLE logs.%s; UPDATE t SET v = 0", log);
    expect_replica("t", "t r1");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_session_logs_the_columns_that_each_alteration_leaves),
        CASE(an_old_snapshot_leaves_no_outdated_columns_in_the_session),
        CASE(a_snapshot_that_is_older_than_the_triggers_does_not_skip_their_condition),
        CASE(the_writers_settings_do_not_change_a_value),
        CASE(the_writers_search_path_resolves_no_name_of_the_trigger_function),
        CASE(a_bulk_statement_keeps_lastval_for_each_trigger),
        CASE(tables_that_share_a_log_can_interleave_their_blocks),
        CASE(a_writer_cannot_choose_a_sequence_number),
        CASE(disabling_any_one_trigger_fails_no_write_and_hides_no_change),
        CASE(triggers_from_a_schema_dump_log_nothing),
        CASE(a_restored_source_sends_its_pending_changes_and_then_a_truncation),
        CASE(renaming_the_logs_schema_fails_no_write_and_hides_no_change),
        CASE(a_table_in_a_renamed_or_other_schema_starts_with_a_truncation),
        CASE(a_schema_that_takes_the_former_name_is_not_used),
        CASE(moving_renaming_or_dropping_the_log_fails_no_write_and_hides_no_change),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
