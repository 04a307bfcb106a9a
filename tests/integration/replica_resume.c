/* An apply that has stopped names the change, and resumes once a later change replaces that one. */
#include "harness/sync.h"

#define QUICK_SYNC "$UNSANITIZED sync --db \"$DB\" --to q --table t "

TEST(a_zero_date_is_named_and_a_correction_or_a_new_snapshot_replaces_it)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, day date)");
    const char *apply =
        format_string("qbridge take --apply --from q --batch 100 --db '%s'", getenv("DB"));
    const char *count = format_string("%s <<<'SELECT count(*), count(day) FROM t'", getenv("SQL"));
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, day date");
    run_sql("INSERT INTO t SELECT seq, IF(seq = 3, '0000-00-00', '2026-01-01') FROM seq_1_to_500");
    expect_ok(QUICK_SYNC);
    expect_error(1, "table \"t\", key {\"id\":3}", "%s", apply);
    assert_contains(get_last_stderr(), "\"day\"");
    assert_contains(get_last_stderr(), "0000-00-00");
    assert_contains(get_last_stderr(), "--resnapshot");
    expect_output("2|2", "%s", count);
    assert_int_equal(get_queue_depth("q"), 498);
    run_sql("UPDATE t SET day = NULL WHERE id = 3");
    expect_output("moved 499 changes", QUICK_SYNC ">/dev/null && %s", apply);
    expect_output("500|499", "%s", count);

    run_sql("UPDATE t SET day = '0000-00-00'");
    expect_error(1, "0000-00-00", QUICK_SYNC "&& %s", apply);
    expect_ok(QUICK_SYNC "--where \"day > '2000-01-01'\" --resnapshot && %s", apply);
    expect_output("0|0", "%s", count);
}

TEST(a_row_that_a_constraint_rejects_is_replaced_by_an_update_or_a_delete)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_sync_database(servers[i], servers[i] == POSTGRES ? LIBPQ : ODBC,
                          "id integer PRIMARY KEY, v integer");
        run_sql(
            "DROP TABLE copy; CREATE TABLE copy (id integer PRIMARY KEY, v integer CHECK (v > 0));"
            "INSERT INTO t VALUES (1, 1), (2, -2), (3, 3), (4, -4), (5, 5)");
        expect_error(1, "key {\"id\":2}", QUICK_SYNC "&& " APPLY "--table copy --batch 2");
        assert_contains(get_last_stderr(), "{\"id\":2,\"v\":-2}");
        run_sql("UPDATE t SET v = 2 WHERE id = 2");
        expect_error(1, "key {\"id\":4}", QUICK_SYNC "&& " APPLY "--table copy --batch 2");
        expect_sql("1|1", "SELECT * FROM copy");
        run_sql("DELETE FROM t WHERE id = 4");
        expect_replica("t", "r2 r3 r4 r5 u2 d4");
    }
}

TEST(a_key_that_the_replica_cannot_hold_is_replaced_by_a_new_key)
{
    use_sync_database(POSTGRES, LIBPQ, "id text PRIMARY KEY, v integer");
    run_sql("ALTER TABLE copy ALTER id TYPE varchar(3); INSERT INTO t VALUES ('a', 1), ('too "
            "long', 2), ('very long', 3)");
    expect_error(1, "key {\"id\":\"too long\"}", QUICK_SYNC "&& " APPLY "--table copy");
    run_sql("UPDATE t SET v = 7; UPDATE t SET id = 'b' WHERE id = 'too long'; DELETE FROM t WHERE "
            "id = 'very long'");
    expect_replica("t", nullptr);
}

TEST(a_new_snapshot_replaces_a_change_whose_column_both_tables_have_dropped)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY, legacy text");
    run_sql("INSERT INTO t VALUES (1, 'a')");
    expect_replica("t", "r1");
    run_sql("INSERT INTO t VALUES (2, 'b'); ALTER TABLE copy DROP legacy");
    expect_error(1, "legacy", QUICK_SYNC "&& " APPLY "--table copy");
    run_sql("ALTER TABLE t DROP legacy");
    expect_ok(QUICK_SYNC "--resnapshot");
    expect_replica("t", "c2 t r1 r2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_zero_date_is_named_and_a_correction_or_a_new_snapshot_replaces_it,
                               setup_node),
        cmocka_unit_test_setup(a_row_that_a_constraint_rejects_is_replaced_by_an_update_or_a_delete,
                               setup_node),
        cmocka_unit_test_setup(a_key_that_the_replica_cannot_hold_is_replaced_by_a_new_key,
                               setup_node),
        cmocka_unit_test_setup(
            a_new_snapshot_replaces_a_change_whose_column_both_tables_have_dropped, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
