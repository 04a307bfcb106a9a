/* verify, while a sync and an apply are running or stopped. */
#include <signal.h>

#include "harness/verify.h"

#define SYNC "$UNSANITIZED sync --db \"$DB\" --to q --table t "
#define APPLY "$UNSANITIZED take --apply --from q --db \"$REPLICA\" "
#define TABLE_T "CREATE TABLE t (id integer PRIMARY KEY, v integer, note varchar(20));"
#define AS_READER "qbridge verify --db \"${DB/postgres@/reader@}\" --replica \"$REPLICA\" "

static void use_tables(server_kind source_server, server_kind replica_server)
{
    use_database_pair((database_pair){source_server, source_server < MARIADB ? LIBPQ : ODBC,
                                      replica_server, replica_server < MARIADB ? LIBPQ : ODBC});
    run_sql(TABLE_T "INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b'), (3, 0, 'c'), (4, 0, 'd')");
    run_replica_sql(TABLE_T);
}

static void stop_job(pid_t pid)
{
    kill(pid, SIGTERM);
    assert_int_equal(wait_for_exit(pid), 0);
}

/* The sync and the apply start only after the scan, which finds their changes and a real one. */
static void check_changes_in_transit(const char *sync_options)
{
    expect_ok(SYNC "%s && " APPLY, sync_options);
    run_sql("UPDATE t SET v = 1 WHERE id = 1; DELETE FROM t WHERE id = 2;"
            "INSERT INTO t VALUES (5, 0, 'e')");
    run_replica_sql("UPDATE t SET note = 'D' WHERE id = 4");
    const pid_t sync = start_shell("sleep 0.8; exec " SYNC "--follow");
    const pid_t apply = start_shell("sleep 1.5; exec " APPLY "--follow");
    expect_differences("changed 4:note", "--table t --wait 1m");
    assert_string_equal(read_text_file("verify.log"), "");
    stop_job(sync);
    stop_job(apply);
}

TEST(changes_in_a_log_are_not_differences)
{
    use_tables(MARIADB, SQLITE);
    check_changes_in_transit("");
}

TEST(changes_in_the_write_ahead_log_are_not_differences)
{
    use_tables(LOGICAL_POSTGRES, LOGICAL_POSTGRES);
    check_changes_in_transit("--capture wal");
}

TEST(a_stopped_sync_or_apply_is_named_and_is_not_equal)
{
    use_tables(SQLITE, SQLITE);
    expect_ok(SYNC "&& " APPLY);
    run_sql("UPDATE t SET v = 1 WHERE id = 1");
    expect_differences("changed 1:v", "--table t --wait 300ms");
    assert_contains(read_text_file("verify.log"), "the sync to queue \"q\" is behind");
    expect_ok(SYNC);
    expect_differences("changed 1:v", "--table t --wait 300ms");
    assert_contains(read_text_file("verify.log"), "no apply is taking the changes in queue \"q\"");
    expect_error(1, "not in a queue of this node",
                 "QBRIDGE_NODE=absent " VERIFY "--table t --wait 300ms");
}

TEST(a_row_that_changes_continually_is_equal_unless_a_column_is_wrong)
{
    use_tables(POSTGRES, POSTGRES);
    expect_ok(SYNC "&& " APPLY);
    run_sql("CREATE TABLE stop ()");
    const pid_t writer = start_shell(
        "echo \"DO 'BEGIN WHILE NOT EXISTS (TABLE stop) LOOP UPDATE t SET v = v + 1 WHERE id = 1;"
        " COMMIT; PERFORM pg_sleep(0.005); END LOOP; END'\" | $SQL");
    const pid_t sync = start_shell("exec " SYNC "--follow");
    const pid_t apply = start_shell("sleep 0.5; exec " APPLY "--follow --fire-triggers");
    expect_equal("--table t --wait 1m");

    run_replica_sql("CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS "
                    "'BEGIN NEW.note = ''x''; RETURN NEW; END';"
                    "CREATE TRIGGER spoil BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION spoil();"
                    "ALTER TABLE t ENABLE ALWAYS TRIGGER spoil; UPDATE t SET v = v WHERE id = 1");
    assert_contains(list_differences(1, "--table t --wait 300ms"), "note");
    run_sql("INSERT INTO stop DEFAULT VALUES");
    assert_int_equal(wait_for_exit(writer), 0);
    stop_job(sync);
    kill(apply, SIGTERM);
    wait_for_exit(apply);
}

TEST(the_stored_columns_and_condition_select_what_is_compared)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_tables(servers[i], SQLITE);
        expect_ok(SYNC "--columns id,v --where \"id < 3 OR lower(note) = 'c'\" && " APPLY);
        expect_ok(VERIFY "--table t");
        assert_contains(get_last_stdout(), "equal, 3 rows; only columns id,v; only where ");
        expect_differences("changed 1:note extra 2 extra 3",
                           "--table t --wait 0 --columns '*' --where 'id = 1'");
    }
    expect_differences("missing 4", "--table t --wait 0 --where true");
    expect_ok("qbridge queue create other && qbridge sync --db \"$DB\" --to other --table t");
    expect_error(1, "syncs differ in their --where", VERIFY "--table t");
    expect_equal("--table t --to Q");
    expect_error(1, "no sync to queue", VERIFY "--table t --to absent");
}

TEST(a_role_is_told_what_it_cannot_read_of_a_sync)
{
    use_tables(POSTGRES, SQLITE);
    expect_ok(SYNC "--where 'id < 4' && " APPLY);
    run_sql("CREATE ROLE reader LOGIN; GRANT SELECT ON t TO reader");
    expect_error(1, "--where and progress are unknown", AS_READER "--table t --wait 100ms");
    run_sql("GRANT SELECT ON qbridge_capture TO reader");
    expect_ok(AS_READER "--table t");
    run_sql("UPDATE t SET v = 1");
    expect_error(1, "cannot read the sync's tables", AS_READER "--table t --wait 100ms");
}

TEST(a_stored_condition_does_not_run_the_function_of_a_less_privileged_role)
{
#define AS_OWNER "$UNSANITIZED sync --db \"${DB/postgres@/owner@}\" --to q --table t "
    use_tables(POSTGRES, SQLITE);
    run_sql("CREATE ROLE owner LOGIN; GRANT ALL ON SCHEMA public TO owner; ALTER TABLE t OWNER TO "
            "owner; CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD mood mood DEFAULT 'ok';"
            "CREATE FUNCTION is_small(integer) RETURNS boolean IMMUTABLE RETURN $1 < 3;"
            "ALTER FUNCTION is_small OWNER TO owner");
    expect_ok(AS_OWNER
              "--columns id --where \"mood = 'ok' AND abs(id) IN (1, 2) AND v < 1.5\" && " APPLY);
    expect_equal("--table t");
    expect_ok(AS_OWNER "--where 'is_small(id)' && " APPLY);
    expect_error(1, "stored by another role", VERIFY "--table t");
    expect_equal("--table t --where 'is_small(id)'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(changes_in_a_log_are_not_differences, setup_node),
        cmocka_unit_test_setup(changes_in_the_write_ahead_log_are_not_differences, setup_node),
        cmocka_unit_test_setup(a_stopped_sync_or_apply_is_named_and_is_not_equal, setup_node),
        cmocka_unit_test_setup(a_row_that_changes_continually_is_equal_unless_a_column_is_wrong,
                               setup_node),
        cmocka_unit_test_setup(the_stored_columns_and_condition_select_what_is_compared,
                               setup_node),
        cmocka_unit_test_setup(a_role_is_told_what_it_cannot_read_of_a_sync, setup_node),
        cmocka_unit_test_setup(
            a_stored_condition_does_not_run_the_function_of_a_less_privileged_role, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
