/* Two rows of a source never become one row of its replica. */
#include "harness/scenarios.h"
#include "harness/wal.h"

#include <signal.h>

static void sync_keys(server_kind server, const char *type, const char *rows)
{
    use_new_database(server, server == POSTGRES ? LIBPQ : ODBC);
    run_sql("CREATE TABLE t (k %s PRIMARY KEY); INSERT INTO t VALUES %s", type, rows);
    expect_ok("$UNSANITIZED queue purge q && " SYNC "t");
}

static void create_replica(server_kind server, const char *type)
{
    use_new_database(server, server == POSTGRES ? LIBPQ : ODBC);
    run_sql("CREATE TABLE t (k %s PRIMARY KEY)", type);
}

TEST(keys_that_the_replica_would_merge_stop_the_apply)
{
    static const struct {
        const char *source_type, *rows, *replica_type;
        server_kind source, replica;
    } cases[] = {
        {"datetime", "('2024-01-01 10:00:00'), ('2024-01-01T10:00:00')", "timestamp", SQLITE,
         POSTGRES},
        {"datetime", "('2024-01-01 10:00:00.5'), ('2024-01-01 10:00:00.500000')", "datetime(6)",
         SQLITE, MARIADB},
        {"datetime", "('2024-01-01 10:00:00'), ('2024-01-01 10:00:00.000000')", "text", SQLITE,
         SQLITE},
        {"text", "('a,b'), ('b,a')", "set('a', 'b') COLLATE utf8mb4_nopad_bin", POSTGRES, MARIADB},
        {"text[]", "('{1}'), ('{01}')", "int[]", POSTGRES, POSTGRES},
        {"bytea", "('1.0'), ('1.00')", "jsonb", POSTGRES, POSTGRES},
    };
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        sync_keys(cases[i].source, cases[i].source_type, cases[i].rows);
        create_replica(cases[i].replica, cases[i].replica_type);
        expect_error(1, "two rows could be merged", APPLY);
    }
}

TEST(a_change_tells_an_array_of_bit_strings_from_one_of_numbers)
{
    sync_keys(POSTGRES, "varbit[]", "('{101}')");
    create_replica(POSTGRES, "int[]");
    expect_error(1, "is an array of bit strings", APPLY);
    create_replica(POSTGRES, "varbit[]");
    expect_output("moved 1 change", APPLY);
}

TEST(sqlite_keeps_each_representation_of_a_time)
{
    use_sync_database(SQLITE, ODBC, "id datetime PRIMARY KEY, v date");
    run_sql(
        "INSERT INTO t VALUES ('2024-01-01 10:00:00', '2024-01-01'), ('2024-01-01T10:00:00', NULL),"
        " ('2024-01-01 10:00:00.000', NULL), ('2024-01-01 12:00:00+02:00', NULL)");
    expect_replica("t", nullptr);
    run_sql("UPDATE t SET id = '2024-01-01T10:00:00.000Z' WHERE id = '2024-01-01 10:00:00.000';"
            "DELETE FROM t WHERE id = '2024-01-01T10:00:00'");
    expect_replica("t", nullptr);
}

TEST(a_mariadb_key_with_a_scale_finds_its_row)
{
    static const char *const types[] = {"double(10, 2)", "float(10, 2)"};
    for (size_t i = 0; i < QB_COUNT(types); i++) {
        use_sync_database(MARIADB, ODBC, format_string("id %s PRIMARY KEY", types[i]));
        run_sql("INSERT INTO t VALUES (-0.07), (1.14), (1.5), (-0.3), (2.28)");
        expect_replica("t", "r-0.3 r-0.07 r1.14 r1.5 r2.28");
        run_sql("DELETE FROM t WHERE id > -0.1 AND id < 2; UPDATE t SET id = 9 WHERE id < 0");
        expect_replica("t", nullptr);
        run_sql("INSERT INTO copy VALUES (-0.07), (1.14)");
        expect_output("moved 4 rows", "qbridge offer --db \"$DB\" --table copy --all --to q");
    }
}

TEST(keys_with_one_representation_are_applied)
{
    sync_keys(SQLITE, "datetime",
              "('2024-01-01 10:00:00'), ('2024-01-01 10:00:00.500000'),"
              " ('2024-01-01 10:00:00.123456')");
    create_replica(POSTGRES, "timestamp");
    expect_output("moved 3 changes", APPLY);
    sync_keys(SQLITE, "datetime", "('2024-01-01T10:00:00.000Z')");
    create_replica(POSTGRES, "timestamptz");
    expect_error(1, "use --allow-loss", APPLY);
    expect_output("moved 1 change", APPLY "--allow-loss");
    sync_keys(POSTGRES, "int[]", "('{1}'), ('{1,2}')");
    create_replica(POSTGRES, "bigint[]");
    expect_output("moved 2 changes", APPLY);
}

static void widen_key(server_kind kind, const char *table)
{
    run_sql("ALTER TABLE %s DROP %s, ADD PRIMARY KEY (id, part)", table,
            kind == MARIADB ? "PRIMARY KEY" : format_string("CONSTRAINT %s_pkey", table));
}

/* The row is inserted before the sync can have seen the DDL. */
static void expect_new_key_overwrites_no_row(const char *sync, server_kind kind, bool is_following)
{
    run_sql("INSERT INTO t VALUES (1, 1)");
    expect_ok("%s t && " APPLY "--table copy", sync);
    const pid_t job = is_following ? start_shell("exec %s t --follow", sync) : 0;
    run_sql("UPDATE t SET part = 3");
    if (is_following)
        wait_until("$UNSANITIZED peek q | grep -q .");
    expect_ok("%s t && " APPLY "--table copy", is_following ? ":" : sync);
    widen_key(kind, "t");
    run_sql("INSERT INTO t VALUES (1, 2)");
    if (is_following) {
        wait_until("[ $($UNSANITIZED peek q | grep -c '\"op\":\"r\"') = 2 ]");
        kill(job, SIGTERM);
        assert_int_equal(wait_for_exit(job), 0);
    } else {
        expect_ok("%s t", sync);
    }
    expect_output("true", "$UNSANITIZED peek q | jq -s '.[0].source.has_obsolete_key'");
    expect_error(1, "part", APPLY "--table copy");
    expect_sql("3", "SELECT part FROM copy");
    widen_key(kind, "copy");
    expect_ok(APPLY "--table copy");
    expect_sql("2\n3", "SELECT part FROM copy ORDER BY 1");
}

#define KEY_AND_PART "id integer PRIMARY KEY, part integer NOT NULL"

TEST(a_change_under_a_former_key_overwrites_no_row)
{
    use_sync_database(POSTGRES, LIBPQ, KEY_AND_PART);
    expect_new_key_overwrites_no_row(SYNC, POSTGRES, true);
    use_sync_database(MARIADB, ODBC, KEY_AND_PART);
    expect_new_key_overwrites_no_row(SYNC, MARIADB, false);
}

TEST(a_streamed_change_under_a_former_key_overwrites_no_row)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, KEY_AND_PART);
    expect_new_key_overwrites_no_row(WAL_SYNC, POSTGRES, true);
}

TEST(a_truncation_replaces_the_changes_that_the_new_key_of_the_replica_does_not_fit)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer, part integer, PRIMARY KEY (id, part)");
    run_sql("INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
    run_sql("INSERT INTO t VALUES (2, 2); ALTER TABLE copy DROP CONSTRAINT copy_pkey, ADD PRIMARY "
            "KEY (id)");
    expect_error(1, "lacks column \"part\"",
                 SYNC "t && " SYNC "t --resnapshot && " APPLY "--table copy");
    expect_sql("1", "SELECT id FROM copy");
    run_sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)");
    expect_replica("t", nullptr);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(keys_that_the_replica_would_merge_stop_the_apply),
        CASE(a_change_tells_an_array_of_bit_strings_from_one_of_numbers),
        CASE(sqlite_keeps_each_representation_of_a_time),
        CASE(a_mariadb_key_with_a_scale_finds_its_row),
        CASE(keys_with_one_representation_are_applied),
        CASE(a_change_under_a_former_key_overwrites_no_row),
        CASE(a_streamed_change_under_a_former_key_overwrites_no_row),
        CASE(a_truncation_replaces_the_changes_that_the_new_key_of_the_replica_does_not_fit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
