/* A replica's triggers and foreign keys do not change what is applied. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

static const struct {
    server_kind server;
    client_kind client;
    const char *trigger;
} DATABASES[] = {
    {POSTGRES, POOLED_LIBPQ,
     "CREATE FUNCTION count_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit "
     "VALUES (1); RETURN NEW; END $$;"
     "CREATE TRIGGER counter AFTER INSERT ON copy FOR EACH ROW EXECUTE FUNCTION count_row()"},
    {MARIADB, ODBC,
     "CREATE TRIGGER counter AFTER INSERT ON copy FOR EACH ROW INSERT INTO audit VALUES (1)"},
    {SQLITE, ODBC,
     "CREATE TRIGGER counter AFTER INSERT ON copy BEGIN INSERT INTO audit VALUES (1); END"}};

TEST(a_trigger_that_writes_is_disabled_or_stops_the_apply_unless_it_is_to_fire)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client, COLUMNS);
        run_sql("CREATE TABLE audit (n integer); INSERT INTO t VALUES (1, 1); %s",
                DATABASES[i].trigger);
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t");
        if (DATABASES[i].server == POSTGRES) {
            expect_ok(APPLY "--table copy");
            expect_sql("origin", "SHOW session_replication_role");
            run_sql("INSERT INTO t VALUES (2, 2)");
            expect_ok(SYNC "t");
        } else {
            expect_error(1, "fires trigger \"counter\"", APPLY "--table copy");
        }
        expect_sql("0", "SELECT count(*) FROM audit");
        expect_ok(APPLY "--table copy --fire-triggers");
        expect_sql("1", "SELECT count(*) FROM audit");
    }
}

TEST(a_trigger_that_is_added_while_an_apply_follows_has_no_effect)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client, COLUMNS);
        run_sql("CREATE TABLE audit (n integer); INSERT INTO t VALUES (1, 1)");
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t");
        const pid_t apply =
            start_shell("exec " APPLY "--table copy --follow --limit 2 2>apply.log");
        wait_until("[ $($UNSANITIZED queue show q --json | jq .depth) = 0 ]");
        run_sql("%s; INSERT INTO t VALUES (2, 2)", DATABASES[i].trigger);
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t");
        const bool is_refused = DATABASES[i].server != POSTGRES;
        assert_int_equal(wait_for_exit(apply), is_refused);
        expect_exit(!is_refused, "grep 'fires trigger' apply.log");
        expect_sql("0", "SELECT count(*) FROM audit");
        assert_int_equal(get_queue_depth("q"), is_refused);
    }
}

TEST(a_delete_does_not_cascade)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client, COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1)");
        expect_replica("t", "r1");
        run_sql("CREATE TABLE child (parent integer, FOREIGN KEY (parent) REFERENCES copy (id) ON "
                "DELETE CASCADE);"
                "INSERT INTO child VALUES (1); DELETE FROM t; INSERT INTO t VALUES (1, 2)");
        expect_replica("t", "d1 c1");
        expect_ok(SYNC "t --resnapshot && " APPLY "--table copy");
        expect_sql("1", "SELECT count(*) FROM child");
    }
}

TEST(a_cascade_that_the_role_cannot_disable_stops_the_apply)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE TABLE child (parent integer REFERENCES copy ON DELETE CASCADE); INSERT INTO t "
            "VALUES (1, 1);"
            "CREATE ROLE applier LOGIN; GRANT ALL ON SCHEMA public TO applier; GRANT ALL ON copy "
            "TO applier");
    expect_ok(SYNC "t && DB=${DB/postgres@/applier@} && " APPLY "--table copy");
    run_sql("INSERT INTO child VALUES (1); DELETE FROM t");
    expect_ok(SYNC "t");
    expect_error(1, "GRANT SET ON PARAMETER session_replication_role TO applier",
                 "DB=${DB/postgres@/applier@}; " APPLY "--table copy");
    run_sql("GRANT SET ON PARAMETER session_replication_role TO applier");
    expect_output("moved 1 change", "DB=${DB/postgres@/applier@}; " APPLY "--table copy");
    expect_sql("1", "SELECT count(*) FROM child");
    run_sql("REVOKE SET ON PARAMETER session_replication_role FROM applier");
}

TEST(a_trigger_that_cannot_be_disabled_stops_the_apply_only_at_a_row_that_it_changes)
{
    static const char *const triggers[] = {
        "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v = "
        "coalesce(NEW.v, 0); RETURN NEW; END $$;"
        "CREATE TRIGGER fill BEFORE UPDATE ON copy FOR EACH ROW EXECUTE FUNCTION fill();"
        "CREATE ROLE applier LOGIN; GRANT ALL ON SCHEMA public TO applier; GRANT ALL ON copy TO "
        "applier",
        "CREATE TRIGGER fill BEFORE UPDATE ON copy FOR EACH ROW SET NEW.v = coalesce(NEW.v, 0)",
        "CREATE TRIGGER fill AFTER UPDATE ON copy WHEN NEW.v IS NULL BEGIN UPDATE copy SET v = 0 "
        "WHERE id = NEW.id; END"};
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].server == POSTGRES ? LIBPQ : ODBC,
                          COLUMNS);
        run_sql("%s; INSERT INTO t VALUES (1, 1), (2, NULL)", triggers[i]);
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t");
        run_sql("UPDATE t SET v = 5; UPDATE t SET id = 3 WHERE id = 2");
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t && DB=${DB/postgres@/applier@} "
                  "&& " APPLY "--table copy");
        run_sql("UPDATE t SET v = NULL WHERE id = 1");
        expect_error(1, "key {\"id\":1}",
                     "$UNSANITIZED sync --db \"$DB\" --to q --table t && "
                     "DB=${DB/postgres@/applier@} && " APPLY "--table copy");
        assert_contains(get_last_stderr(), "--fire-triggers");
        expect_sql("1|5\n3|5", "SELECT * FROM copy ORDER BY 1");
    }
}

TEST(a_truncating_trigger_and_one_that_always_fires_are_checked)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE TABLE other AS SELECT 1; INSERT INTO t VALUES (1, 1);"
            "CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN TRUNCATE other; "
            "RETURN NEW; END $$;"
            "CREATE TRIGGER act BEFORE INSERT ON copy FOR EACH ROW EXECUTE FUNCTION act();"
            "CREATE ROLE applier LOGIN; GRANT ALL ON SCHEMA public TO applier; GRANT ALL ON copy, "
            "other TO applier");
    expect_error(1, "fires trigger \"act\"",
                 SYNC "t && DB=${DB/postgres@/applier@} && " APPLY "--table copy");
    run_sql("ALTER TABLE copy ENABLE ALWAYS TRIGGER act");
    expect_error(1, "without ALWAYS or REPLICA", APPLY "--table copy");
    expect_sql("1", "SELECT count(*) FROM other");
    run_sql("CREATE OR REPLACE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v = "
            "9; RETURN NEW; END $$;"
            "ALTER TABLE copy ENABLE ALWAYS TRIGGER act");
    expect_error(1, "column \"v\" is changed by a trigger", APPLY "--table copy");
    assert_contains(get_last_stderr(), "without ALWAYS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(
            a_trigger_that_writes_is_disabled_or_stops_the_apply_unless_it_is_to_fire, setup_node),
        cmocka_unit_test_setup(a_trigger_that_is_added_while_an_apply_follows_has_no_effect,
                               setup_node),
        cmocka_unit_test_setup(
            a_trigger_that_cannot_be_disabled_stops_the_apply_only_at_a_row_that_it_changes,
            setup_node),
        cmocka_unit_test_setup(a_truncating_trigger_and_one_that_always_fires_are_checked,
                               setup_node),
        cmocka_unit_test_setup(a_delete_does_not_cascade, setup_node),
        cmocka_unit_test_setup(a_cascade_that_the_role_cannot_disable_stops_the_apply, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
