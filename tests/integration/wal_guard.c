/* The event trigger that rejects DDL after which a published table's writes would fail. */
#include "harness/wal.h"

#define AS_APP "DB=${DB/postgres@/app@}; "
#define GUARD_COUNT "SELECT count(*) FROM pg_event_trigger"

/* Asserts that the last statement of @p ddl fails with @p reason. Nothing is committed. */
static void expect_rejection(const char *reason, const char *ddl)
{
    expect_error(1, reason, "$SQL -c \"%s\"", ddl);
    assert_contains(get_last_stderr(), "--capture triggers");
}

static void create_app_role(void)
{
    run_sql("CREATE ROLE app LOGIN REPLICATION; GRANT CREATE ON DATABASE %s TO app;"
            "GRANT CREATE ON SCHEMA public TO app; SET ROLE app;"
            "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1)",
            get_database_name());
}

TEST(ddl_that_would_break_writes_fails)
{
    run_sql("CREATE TABLE parent (LIKE t) PARTITION BY RANGE (id); CREATE SCHEMA other");
    expect_rejection("has a column list", "CREATE PUBLICATION own FOR TABLE t (id, note)");
    expect_rejection("has a column list",
                     "CREATE PUBLICATION own; ALTER PUBLICATION own ADD TABLE t (id)");
    expect_rejection("has a column list",
                     "CREATE PUBLICATION own FOR TABLE t (id) WITH (publish = insert);"
                     "ALTER PUBLICATION own SET (publish = 'delete')");
    expect_rejection("has a column list",
                     "SET session_replication_role = replica; CREATE PUBLICATION own FOR TABLE"
                     " parent (id) WITH (publish_via_partition_root);"
                     "ALTER TABLE parent ATTACH PARTITION t DEFAULT");
    expect_rejection("without a replica identity", "ALTER TABLE t REPLICA IDENTITY NOTHING");
    expect_rejection(
        "without a replica identity",
        "ALTER TABLE t REPLICA IDENTITY DEFAULT; ALTER TABLE t DROP CONSTRAINT t_pkey");
    if (get_postgres_version() >= 180000) {
        expect_rejection("is virtual", "ALTER TABLE t ADD g int GENERATED ALWAYS AS (id)");
        expect_rejection("is virtual", "ALTER TABLE parent ATTACH PARTITION t DEFAULT;"
                                       "ALTER TABLE parent ADD g int GENERATED ALWAYS AS (id)");
        expect_rejection("omits generated",
                         "CREATE PUBLICATION own FOR ALL TABLES;"
                         "ALTER TABLE t ADD g int GENERATED ALWAYS AS (id) STORED");
        run_sql("ALTER TABLE t ADD g int GENERATED ALWAYS AS (id) STORED");
        expect_rejection("omits generated", "CREATE PUBLICATION own FOR ALL TABLES");
        expect_rejection("omits generated", "CREATE PUBLICATION own;"
                                            "ALTER PUBLICATION own ADD TABLES IN SCHEMA public");
        expect_rejection("omits generated", "CREATE PUBLICATION own FOR TABLES IN SCHEMA other;"
                                            "ALTER TABLE t SET SCHEMA other");
    }
    run_sql("UPDATE t SET note = 'c'; DELETE FROM t");
}

TEST(other_ddl_succeeds_even_beside_a_table_whose_writes_fail)
{
    run_sql("ALTER TABLE t ADD extra int, DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id);"
            "CREATE PUBLICATION whole FOR TABLE t WHERE (note = 'a')");
    run_sql("SET qbridge.check_ddl = off; CREATE PUBLICATION own FOR TABLE t (id)");
    run_sql("CREATE ROLE app; GRANT CREATE ON DATABASE %s TO app; ALTER TABLE copy OWNER TO app;"
            "SET ROLE app; ALTER TABLE copy ADD extra int, REPLICA IDENTITY NOTHING;"
            "CREATE PUBLICATION unrelated FOR TABLE copy (id); DROP PUBLICATION unrelated;"
            "CREATE TEMP TABLE scratch (id int); ALTER TABLE scratch RENAME TO renamed;"
            "ALTER TABLE IF EXISTS missing ADD id int",
            get_database_name());
    expect_sql("1", GUARD_COUNT);
    expect_ok(SYNC "t --capture triggers");
    expect_sql("0", GUARD_COUNT);
    run_sql("DROP PUBLICATION whole; UPDATE t SET note = 'c'");
}

TEST(the_guard_runs_no_function_of_the_search_path)
{
    create_app_role();
    expect_ok(WAL_SYNC "t");
    expect_rejection(
        "has a column list",
        "SET ROLE app; SET search_path = public, pg_catalog; CREATE FUNCTION"
        " starts_with(name, text) RETURNS boolean RETURN false;"
        "CREATE TEMP TABLE pg_publication_rel (); CREATE PUBLICATION own FOR TABLE t (id)");
}

TEST(a_superuser_installs_the_guard_and_the_owner_removes_it)
{
    create_app_role();
    run_sql("ALTER TABLE t REPLICA IDENTITY NOTHING");
    expect_ok(AS_APP WAL_SYNC "t");
    assert_string_equal(get_last_stderr(), "");
    expect_sql("0", GUARD_COUNT);
    expect_ok("qbridge doctor --db \"$DB\" >report; grep 'qbridge_wal_guard is missing' report");
    expect_ok(SYNC "t");
    expect_rejection("has a column list", "CREATE PUBLICATION own FOR TABLE t (id)");
    run_sql("ALTER EVENT TRIGGER qbridge_wal_guard DISABLE");
    expect_ok("qbridge doctor --db \"$DB\" >report; grep 'qbridge_wal_guard is disabled' report");

    run_sql("DROP EVENT TRIGGER qbridge_wal_guard");
    expect_ok("(" AS_APP SYNC "t --dry-run) | $SQL");
    expect_ok(AS_APP "$UNSANITIZED queue create second && $UNSANITIZED sync --capture wal --db "
                     "\"$DB\" --to second --table t && " SYNC "t --remove");
    expect_sql("1", GUARD_COUNT);
    expect_ok(AS_APP "qbridge sync --db \"$DB\" --to second --table t --remove");
    expect_sql("0|", "SELECT count(*), to_regnamespace('qbridge_wal_guard') FROM pg_event_trigger");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_wal_sync)
#define EMPTY_CASE(name) cmocka_unit_test_setup(name, setup_logical_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(ddl_that_would_break_writes_fails),
        CASE(other_ddl_succeeds_even_beside_a_table_whose_writes_fail),
        EMPTY_CASE(the_guard_runs_no_function_of_the_search_path),
        EMPTY_CASE(a_superuser_installs_the_guard_and_the_owner_removes_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
