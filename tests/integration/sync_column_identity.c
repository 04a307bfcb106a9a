/* DDL that gives a name in --columns or --where to another column. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, name varchar(20), secret varchar(20)"
#define SWAP_NAMES                                                                                 \
    "ALTER TABLE t RENAME COLUMN name TO swapped; ALTER TABLE t RENAME COLUMN secret TO name;"     \
    "ALTER TABLE t RENAME COLUMN swapped TO secret;"
#define DROP_AND_RENAME                                                                            \
    "ALTER TABLE t DROP COLUMN name; ALTER TABLE t RENAME COLUMN secret TO name;"
#define DROP_AND_ADD "ALTER TABLE t DROP COLUMN name; ALTER TABLE t ADD name varchar(20);"
#define RENAME_AND_ADD                                                                             \
    "ALTER TABLE t RENAME COLUMN name TO former; ALTER TABLE t ADD name varchar(20);"
#define INSERT_SECRET "INSERT INTO t (id, name) VALUES (2, 'hidden');"
#define REFUSAL "may now denote another column"

/* LOGICAL_POSTGRES selects --capture wal. */
static server_kind server;

static void use_database(const char *columns)
{
    use_sync_database(server, server == MARIADB || server == SQLITE ? ODBC : LIBPQ, columns);
}

static void start_sync(const char *columns, const char *options)
{
    use_database(columns);
    run_sql("INSERT INTO t (id, name, secret) VALUES (1, 'public', 'hidden')");
    expect_ok(SYNC "t %s %s", options, server == LOGICAL_POSTGRES ? "--capture wal" : "");
}

static void expect_no_secret(void)
{
    expect_ok(
        "$UNSANITIZED peek q >sent && { $UNSANITIZED peek dead-xact || test $? = 3; } >>sent &&"
        " ! grep hidden sent");
}

/* A run that withholds changes exits with 5, for its dead letters. */
static void run_sync(const char *options)
{
    expect_ok(SYNC "t %s || test $? = 5", options);
}

static void expect_confirmation_is_required(const char *columns, const char *ddl)
{
    start_sync(columns, "--columns id,name");
    run_sql("%s" INSERT_SECRET, ddl);
    expect_error(1, REFUSAL, SYNC "t --columns id,name");
    assert_contains(get_last_stderr(), "--resnapshot and --columns");
    expect_error(1, REFUSAL, SYNC "t --resnapshot");
    expect_no_secret();
    run_sql("UPDATE t SET name = 'confirmed'");
    run_sync("--columns id,name --resnapshot");
    assert_contains(peek_operations(), "t r1 r2");
    expect_output("confirmed", "$UNSANITIZED peek q | tail -n 1 | jq -r .after.name");
    expect_output("moved 0 changes", SYNC "t --columns id,name");
}

static void expect_swap_is_refused(void)
{
    expect_confirmation_is_required(COLUMNS, SWAP_NAMES);
}

/* SQLite refuses to drop a column that a trigger names. */
static void expect_renamed_neighbor_is_refused(void)
{
    expect_confirmation_is_required(COLUMNS, server == SQLITE
                                                 ? "ALTER TABLE t RENAME COLUMN name TO former;"
                                                   "ALTER TABLE t RENAME COLUMN secret TO name;"
                                                 : DROP_AND_RENAME);
}

/* Only MariaDB cannot detect that the last column was replaced. */
static void expect_added_column_is_refused(void)
{
    expect_confirmation_is_required(
        server == MARIADB ? COLUMNS
                          : "id integer PRIMARY KEY, secret varchar(20), name varchar(20)",
        server == SQLITE ? RENAME_AND_ADD : DROP_AND_ADD);
}

static void expect_new_list_reveals_nothing(void)
{
    start_sync(COLUMNS, "--columns id,name");
    run_sql("UPDATE t SET id = 3;" SWAP_NAMES INSERT_SECRET);
    run_sync("--columns id,secret");
    expect_no_secret();
    expect_output("public", "$UNSANITIZED peek q | tail -n 1 | jq -r .after.secret");
}

static void expect_undone_swap_reveals_nothing(void)
{
    start_sync(COLUMNS, "--columns id,name");
    run_sql(SWAP_NAMES INSERT_SECRET SWAP_NAMES);
    run_sync("");
    expect_no_secret();
    expect_ok(APPLY "--table copy");
    expect_sql(run_sql("SELECT id, name FROM t ORDER BY id"),
               "SELECT id, name FROM copy ORDER BY id");
}

/* After the swap, the condition selects the rows whose former column "secret" is 'public'. */
static void expect_condition_is_guarded(void)
{
    start_sync(COLUMNS ", note varchar(20)", "--columns id,note --where \"name = 'public'\"");
    run_sql(SWAP_NAMES "INSERT INTO t VALUES (2, 'private', 'public', 'hidden')");
    expect_error(1, "in --where " REFUSAL, SYNC "t --where \"name = 'public'\"");
    expect_error(1, "in --where " REFUSAL, SYNC "t --columns id,note --resnapshot");
    run_sync("--where \"secret = 'public'\"");
    expect_no_secret();
}

/* Returns SQL that swaps the names atomically, and then runs @p sql. */
static const char *format_swap(const char *sql)
{
    if (server == MARIADB)
        return format_string(
            "ALTER TABLE t RENAME COLUMN name TO secret, RENAME COLUMN secret TO name; %s", sql);
    return format_string("BEGIN %s;" SWAP_NAMES "%s COMMIT;", server == SQLITE ? "IMMEDIATE" : "",
                         sql);
}

/* Returns once the job has made its first check of the catalog. */
static pid_t start_following_sync(void)
{
    run_sql("UPDATE t SET id = 3");
    const pid_t job = start_shell("exec " SYNC "t --columns id,name --follow 2>errors");
    wait_until("$UNSANITIZED peek q | grep '\"op\":\"u\"'");
    return job;
}

static void expect_job_is_refused(pid_t job)
{
    assert_int_equal(wait_for_exit(job), 1);
    expect_ok("grep '" REFUSAL "' errors");
    expect_no_secret();
}

/* The write follows the DDL at once, and so precedes the job's next check of the catalog. */
static void expect_following_sync_stops(void)
{
    start_sync(COLUMNS, "--columns id,name");
    const pid_t job = start_following_sync();
    run_sql("%s", format_swap(INSERT_SECRET));
    expect_job_is_refused(job);
}

static void expect_ordinary_ddl_is_accepted(void)
{
    start_sync("id integer PRIMARY KEY, unused integer, name varchar(20), secret varchar(20)",
               "--columns id,name --where \"name <> ''\"");
    run_sql("ALTER TABLE t ADD added varchar(20);"
            "INSERT INTO t (id, name, secret) VALUES (2, 'public', 'hidden');"
            "ALTER TABLE t RENAME COLUMN secret TO private");
    expect_ok(SYNC "t");
    assert_contains(peek_operations(), "r1 c2");
    if (server != SQLITE) {
        run_sql("ALTER TABLE t DROP COLUMN unused");
        expect_ok(SYNC "t");
        run_sql("ALTER TABLE t %s text", server == MARIADB ? "MODIFY name" : "ALTER name TYPE");
        expect_ok(SYNC "t");
    }
    /* As in a dump, the columns are renumbered. */
    run_sql("DROP TABLE t; CREATE TABLE t (id integer PRIMARY KEY, %s, private varchar(20),"
            " added varchar(20)); INSERT INTO t (id, name, private) VALUES (4, 'public', 'hidden')",
            server == SQLITE ? "name varchar(20)" : "name text");
    expect_ok(SYNC "t");
    assert_contains(peek_operations(), "t r4");
    expect_no_secret();
    run_sql(
        "ALTER TABLE t RENAME COLUMN name TO former; ALTER TABLE t RENAME COLUMN private TO name");
    expect_error(1, REFUSAL, SYNC "t");
}

/* Syncs @p row_count rows, which must exceed what the snapshot reads ahead, and runs @p ddl after
 * the first batch. The job's next check of the catalog is up to a second later. */
static int run_snapshot_with_ddl(int row_count, const char *options, const char *ddl)
{
    use_database(COLUMNS);
    run_sql("DROP TABLE t; ALTER TABLE copy RENAME TO t");
    run_sql("INSERT INTO t WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n"
            " WHERE id < 99) SELECT a.id * 1000 + b.id * 10 + c.id, 'public', 'hidden'"
            " FROM n a, n b, n c WHERE a.id < %d AND c.id < 10",
            row_count / 1000);
    setenv("DDL", ddl, 1);
    return run_shell("FAULT_AT=decided:1 FAULT_DO='echo \"$DDL\" | $SQL' qbridge-faulty sync"
                     " --db \"$DB\" --to q --table t --columns id,name %s",
                     options);
}

static void expect_snapshot_stops(int row_count, const char *options)
{
    assert_int_equal(run_snapshot_with_ddl(row_count, options, format_swap("")), 1);
    assert_contains(get_last_stderr(), REFUSAL);
    /* This would release a row that was copied into the log after the swap. */
    run_sql("%s", format_swap(""));
    run_sync("");
    expect_no_secret();
}

TEST(a_sqlite_snapshot_stops_at_a_swap)
{
    server = SQLITE;
    expect_snapshot_stops(46000, "--where 'id = 0 OR id = 45999'");
}

/* VACUUM moves the root page of "t", which is in its column ids. */
TEST(a_sqlite_snapshot_continues_after_a_vacuum)
{
    server = SQLITE;
    assert_int_equal(run_snapshot_with_ddl(46000, "--where 'id = 0 OR id = 45999'", "VACUUM;"), 0);
    assert_string_equal(peek_operations(), "r0 r45999");
}

TEST(a_mariadb_snapshot_stops_at_a_swap)
{
    server = MARIADB;
    expect_snapshot_stops(91000, "--where 'id = 0 OR id = 90999'");
}

/* The constant timestamp makes the statements look like one. */
TEST(mariadb_withholds_only_the_changes_during_an_undone_swap)
{
    static const char *const options[] = {"", "--where 'id > 0'"};
    server = MARIADB;
    for (size_t i = 0; i < QB_COUNT(options); i++) {
        start_sync(COLUMNS, format_string("--columns id,name %s", options[i]));
        run_sql("SET timestamp = 1700000000.5; INSERT INTO t VALUES (3, 'public', "
                "'hidden');" SWAP_NAMES INSERT_SECRET
                "UPDATE t SET name = NULL, secret = NULL WHERE id = 1;"
                "DELETE FROM t WHERE id = 3;" SWAP_NAMES
                "INSERT INTO t VALUES (4, 'public', 'hidden')");
        expect_error(5, "withheld", SYNC "t");
        assert_string_equal(peek_operations(), "r1 c3 c4 t r1 r2 r4");
        expect_no_secret();
    }
}

TEST(mariadb_withholds_a_row_that_an_undone_swap_selected)
{
    server = MARIADB;
    start_sync(COLUMNS, "--where \"name = 'public'\"");
    run_sql(SWAP_NAMES "INSERT INTO t VALUES (2, 'private', 'public');" SWAP_NAMES);
    expect_error(5, "withheld", SYNC "t");
    assert_string_equal(peek_operations(), "r1 t r1");
}

TEST(mariadb_withholds_nothing_after_a_migration)
{
    server = MARIADB;
    start_sync(COLUMNS ", `\"é\\,'` integer", "--columns id,name");
    run_sql("SET group_concat_max_len = 4, sql_select_limit = 0, max_join_size = 1;"
            "ALTER TABLE t ADD added integer FIRST, ADD INDEX (name); OPTIMIZE TABLE t;"
            "INSERT INTO t (id, name, secret) VALUES (2, 'public', 'hidden'), (3, '', 'hidden');"
            "UPDATE t SET name = 'changed' WHERE id = 2; DELETE FROM t WHERE id = 3");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r1 c2 c3 u2 d3 t r1 r2");
    expect_no_secret();
}

TEST(a_wal_copy_stops_at_a_swap)
{
    server = LOGICAL_POSTGRES;
    expect_snapshot_stops(6000, "--capture wal --batch 500");
}

#define TEST_ON(prefix, kind, scenario)                                                            \
    TEST(prefix##_##scenario)                                                                      \
    {                                                                                              \
        server = kind;                                                                             \
        expect_##scenario();                                                                       \
    }
#define TEST_IN_EACH_MODE(scenario)                                                                \
    TEST_ON(postgresql, POSTGRES, scenario)                                                        \
    TEST_ON(wal, LOGICAL_POSTGRES, scenario)                                                       \
    TEST_ON(mariadb, MARIADB, scenario)                                                            \
    TEST_ON(sqlite, SQLITE, scenario)

TEST_IN_EACH_MODE(swap_is_refused)
TEST_IN_EACH_MODE(renamed_neighbor_is_refused)
TEST_IN_EACH_MODE(added_column_is_refused)
TEST_IN_EACH_MODE(new_list_reveals_nothing)
TEST_IN_EACH_MODE(undone_swap_reveals_nothing)
TEST_IN_EACH_MODE(condition_is_guarded)
TEST_IN_EACH_MODE(following_sync_stops)
TEST_IN_EACH_MODE(ordinary_ddl_is_accepted)

/* The catalog's names and types are the same as after DROP_AND_RENAME. */
TEST(postgresql_accepts_dropping_an_excluded_neighbor_of_the_same_type)
{
    static const server_kind servers[] = {POSTGRES, LOGICAL_POSTGRES};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        server = servers[i];
        start_sync(COLUMNS, "--columns id,name");
        run_sql("ALTER TABLE t DROP COLUMN secret; INSERT INTO t VALUES (2, 'public')");
        expect_ok(SYNC "t");
        assert_string_equal(peek_operations(), "r1 c2 r1 r2");
    }
}

TEST(a_withheld_change_is_a_dead_letter_without_values)
{
    server = POSTGRES;
    start_sync(COLUMNS, "--columns id,name");
    run_sql(SWAP_NAMES INSERT_SECRET);
    expect_error(5, "withheld", SYNC "t --columns id,secret");
    expect_output("[\"c\",null,\"\"]",
                  "$UNSANITIZED peek dead-xact | jq -c '[.unsent_op, .key, .record]'");
}

/* Before PostgreSQL 18, the sync computes a generated column from the columns in the stream. */
TEST(a_generated_column_is_not_computed_from_a_replaced_column)
{
    server = LOGICAL_POSTGRES;
    start_sync(COLUMNS ", label text GENERATED ALWAYS AS (lower(name)) STORED",
               "--columns id,label");
    run_sql(SWAP_NAMES INSERT_SECRET);
    expect_ok(SYNC "t");
    assert_contains(peek_operations(), "r1 r2");
    expect_no_secret();
}

/* The writer's snapshot has the former columns, in which "name" has the position of "secret". */
TEST(a_writer_with_an_old_snapshot_reveals_nothing)
{
    server = POSTGRES;
    start_sync("id integer PRIMARY KEY, unused text, name text, secret text", "--columns id,name");
    expect_ok("psql -qX -v ON_ERROR_STOP=1 \"$DB\" <<'END'\n"
              "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;\n"
              "\\! echo 'ALTER TABLE t DROP unused, ADD \"a b\" integer' | $SQL\n"
              "INSERT INTO t VALUES (2, 'public', 'hidden', 1); DELETE FROM t WHERE id = 2;"
              "COMMIT;\nEND");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r1 c2 d2 r1");
    expect_no_secret();
}

static void set_standby_names(const char *names)
{
    expect_ok("$SQL -c \"ALTER SYSTEM SET synchronous_standby_names = '%s'\""
              " -c 'SELECT pg_reload_conf(), pg_sleep(0.3)'",
              names);
}

/* A transaction that waits for a standby is streamed before the catalog shows its DDL. */
TEST(a_swap_that_is_not_visible_yet_reveals_nothing)
{
    server = LOGICAL_POSTGRES;
    start_sync(COLUMNS, "--columns id,name");
    const pid_t job = start_following_sync();
    set_standby_names("absent");
    const pid_t writer = start_shell("$SQL -c \"" SWAP_NAMES INSERT_SECRET "\"");
    wait_until("grep 'is not visible yet' errors");
    set_standby_names("");
    assert_int_equal(wait_for_exit(writer), 0);
    expect_job_is_refused(job);
}

TEST(postgresql_withholds_nothing_after_a_retyping_and_a_drop)
{
    static const char *const definitions[] = {
        COLUMNS, "id integer PRIMARY KEY, secret varchar(20), name varchar(20)"};
    server = POSTGRES;
    for (size_t i = 0; i < QB_COUNT(definitions); i++) {
        start_sync(definitions[i], "--columns id,name");
        run_sql("ALTER TABLE t ALTER name TYPE text; INSERT INTO t (id, name) VALUES (2, 'public');"
                "ALTER TABLE t DROP secret; INSERT INTO t VALUES (3, 'public')");
        expect_ok(SYNC "t");
        assert_string_equal(peek_operations(), "r1 c2 c3 r1 r2 r3");
        expect_no_secret();
    }
}

/* The logged names look as if only "secret" had been dropped. */
TEST(postgresql_withholds_a_change_during_an_undone_shift_of_names)
{
    server = POSTGRES;
    start_sync("id integer PRIMARY KEY, unused text, name text, secret text", "--columns id,name");
    run_sql("ALTER TABLE t DROP unused; ALTER TABLE t RENAME name TO unused;"
            "ALTER TABLE t RENAME secret TO name;" INSERT_SECRET
            "ALTER TABLE t RENAME name TO secret; ALTER TABLE t RENAME unused TO name");
    expect_error(5, "withheld", SYNC "t");
    expect_no_secret();
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)
#define CASES(scenario)                                                                            \
    CASE(postgresql_##scenario), CASE(wal_##scenario), CASE(mariadb_##scenario),                   \
        CASE(sqlite_##scenario)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASES(swap_is_refused),
        CASES(renamed_neighbor_is_refused),
        CASES(added_column_is_refused),
        CASES(new_list_reveals_nothing),
        CASES(undone_swap_reveals_nothing),
        CASES(condition_is_guarded),
        CASES(following_sync_stops),
        CASE(a_sqlite_snapshot_stops_at_a_swap),
        CASE(a_sqlite_snapshot_continues_after_a_vacuum),
        CASE(a_mariadb_snapshot_stops_at_a_swap),
        CASE(mariadb_withholds_only_the_changes_during_an_undone_swap),
        CASE(mariadb_withholds_a_row_that_an_undone_swap_selected),
        CASE(mariadb_withholds_nothing_after_a_migration),
        CASE(a_wal_copy_stops_at_a_swap),
        CASES(ordinary_ddl_is_accepted),
        CASE(postgresql_accepts_dropping_an_excluded_neighbor_of_the_same_type),
        CASE(a_writer_with_an_old_snapshot_reveals_nothing),
        CASE(a_swap_that_is_not_visible_yet_reveals_nothing),
        CASE(a_withheld_change_is_a_dead_letter_without_values),
        CASE(a_generated_column_is_not_computed_from_a_replaced_column),
        CASE(postgresql_withholds_nothing_after_a_retyping_and_a_drop),
        CASE(postgresql_withholds_a_change_during_an_undone_shift_of_names),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
