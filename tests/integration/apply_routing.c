/* Which table take --apply changes, and which changes are refused. */
#include <signal.h>

#include "harness/sync.h"

#define SYNC "qbridge sync --db \"$DB\" --to q --table "
#define APPLY "qbridge take --apply --db \"$DB\" --from q "
#define COLUMNS " (id integer PRIMARY KEY, note varchar(20))"
#define REGIONS                                                                                    \
    "CREATE SCHEMA eu; CREATE SCHEMA us; CREATE TABLE eu.orders" COLUMNS                           \
    "; CREATE TABLE us.orders" COLUMNS ";"
#define REGION_ROWS "INSERT INTO eu.orders VALUES (1, 'eu'); INSERT INTO us.orders VALUES (1, 'us')"

typedef struct database_kind {
    server_kind server;
    client_kind client;
} database_kind;

static const database_kind POSTGRES_LIBPQ = {POSTGRES, LIBPQ};
static const database_kind KINDS[] = {
    {POSTGRES, LIBPQ}, {MARIADB, ODBC}, {SQLITE, ODBC}, {POSTGRES, ODBC}};

/* The environment that selects a database. */
typedef struct database_env {
    const char *address;
    const char *client;
} database_env;

static database_env create_database(database_kind kind, const char *statements)
{
    use_new_database(kind.server, kind.client);
    run_sql("%s", statements);
    return (database_env){format_string("%s", getenv("DB")), format_string("%s", getenv("SQL"))};
}

static void select_database(database_env selected)
{
    setenv("DB", selected.address, 1);
    setenv("SQL", selected.client, 1);
}

/* Sends the changes of table t to queue q, and selects @p replica. */
static void send_changes(database_env source, database_env replica)
{
    select_database(source);
    expect_ok(SYNC "t");
    select_database(replica);
}

static void replicate_table(database_env source, database_env replica)
{
    send_changes(source, replica);
    expect_ok(APPLY);
}

TEST(each_source_schema_is_applied_to_the_schema_of_the_same_name)
{
    const database_env replica =
        create_database(POSTGRES_LIBPQ, REGIONS "CREATE TABLE orders" COLUMNS);
    const database_env source = create_database(POSTGRES_LIBPQ, REGIONS REGION_ROWS);
    expect_ok(SYNC "eu.orders --table us.orders");
    run_sql("TRUNCATE eu.orders; INSERT INTO eu.orders VALUES (2, 'eu')");
    expect_ok(SYNC "eu.orders --table us.orders");
    select_database(replica);
    expect_ok(APPLY);
    expect_sql("2|eu\n1|us\n0", "TABLE eu.orders; TABLE us.orders; SELECT count(*) FROM orders");

    run_sql("DROP TABLE us.orders");
    select_database(source);
    expect_ok(SYNC "us.orders --resnapshot");
    select_database(replica);
    expect_error(1, "table \"us.orders\": the table does not exist", APPLY);
    expect_sql("0", "SELECT count(*) FROM orders");
}

TEST(two_schemas_are_refused_by_a_replica_with_one)
{
    create_database(POSTGRES_LIBPQ, REGIONS REGION_ROWS);
    expect_ok(SYNC "eu.orders --table us.orders");
    for (size_t i = 0; i < QB_COUNT(KINDS); i++) {
        create_database(KINDS[i], "CREATE TABLE orders" COLUMNS);
        expect_error(1, "changes of both \"eu.orders\"", APPLY);
        expect_error(1, "changes of both \"eu.orders\"", APPLY "--table orders");
        expect_error(1, "changes of both \"eu.orders\"", APPLY "--dry-run");
        expect_sql("0", "SELECT count(*) FROM orders");
    }
    expect_ok(APPLY "--match 'source=*\"schema\":\"eu\"*'");
    expect_error(1, "is bound to source \"eu.orders\"", APPLY);
    expect_sql("1|eu", "SELECT * FROM orders");
}

TEST(a_replica_in_the_database_of_its_source_is_found_on_the_search_path)
{
    create_database(POSTGRES_LIBPQ,
                    "CREATE SCHEMA eu; CREATE TABLE eu.t" COLUMNS "; CREATE TABLE t" COLUMNS
                    "; INSERT INTO eu.t VALUES (1, 'a')");
    expect_ok(SYNC "eu.t && " APPLY);
    expect_sql("1|a", "TABLE public.t");
}

TEST(internal_tables_are_never_a_target)
{
    static const char *const names[] = {"qbridge_marker", "QBridge_Marker", "qbridge_capture",
                                        "qbridge_binding", "qbridge_inbox"};
    for (size_t i = 0; i < QB_COUNT(KINDS); i++) {
        create_database(KINDS[i], "CREATE TABLE t" COLUMNS "; CREATE TABLE qbridge_stats" COLUMNS
                                  "; INSERT INTO t VALUES (1, 'a')");
        expect_ok(SYNC "t --commit marker && " APPLY "--table qbridge_stats");
        for (size_t name_index = 0; name_index <= QB_COUNT(names); name_index++) {
            const char *table = name_index < QB_COUNT(names) ? names[name_index] : get_log_name();
            expect_ok("$UNSANITIZED send q '{\"op\":\"t\",\"source\":{\"table\":\"%s\"}}'", table);
            expect_error(1, "internal table of qbridge", APPLY);
            expect_error(1, "internal table of qbridge", APPLY "--table %s", table);
            expect_ok("$UNSANITIZED queue purge q");
        }
        expect_error(1, "internal table of qbridge", APPLY "--table '\"qbridge_marker\"'");
        expect_sql("1\n1\n1", "SELECT count(*) FROM qbridge_marker WHERE run = 'format'; SELECT "
                              "count(*) FROM qbridge_capture WHERE state = 'live'; SELECT count(*) "
                              "FROM qbridge_stats");
    }
    expect_ok("$UNSANITIZED send q '{\"op\":\"t\",\"source\":{\"table\":\"pg_description\"}}'");
    expect_error(1, "internal table of the database", APPLY);
}

TEST(a_table_stays_bound_to_its_source_until_it_is_rebound)
{
    for (size_t i = 0; i < QB_COUNT(KINDS); i++) {
        const database_env first =
            create_database(KINDS[i], "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'a')");
        const database_env second =
            create_database(KINDS[i], "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'b')");
        const database_env replica = create_database(KINDS[i], "CREATE TABLE t" COLUMNS);
        replicate_table(first, replica);
        expect_ok("$UNSANITIZED send q '{\"op\":\"t\",\"source\":{\"table\":\"t\"}}'");
        expect_error(1, "is bound to source", APPLY);
        expect_ok("$UNSANITIZED queue purge q");

        select_database(first);
        run_sql("INSERT INTO t VALUES (2, 'a')");
        send_changes(first, replica);
        send_changes(second, replica);
        expect_error(1, "is bound to source",
                     APPLY "--table t 2>&1 | tee errors >&2; exit "
                           "${PIPESTATUS[0]}");
        expect_sql("1|a\n2|a", "SELECT * FROM t ORDER BY id");
        expect_ok("grep -o 'DELETE FROM .*' errors | tr -d '`' | $SQL && " APPLY);
        expect_sql("1|b\n2|a", "SELECT * FROM t ORDER BY id");

        run_sql("UPDATE qbridge_binding SET format_version = 2");
        expect_error(1, "needs a newer qbridge",
                     "$UNSANITIZED send q '{\"op\":\"t\"}'; " APPLY "--table t");
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_following_apply_stops_when_its_table_is_rebound)
{
    const database_env source =
        create_database(POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'a')");
    const database_env replica = create_database(POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS);
    send_changes(source, replica);
    const pid_t apply = start_shell("exec " APPLY "--follow");
    wait_until("$SQL <<<'TABLE t' | grep a");
    run_sql("UPDATE qbridge_binding SET source_table = 'other'");
    select_database(source);
    run_sql("DELETE FROM t");
    send_changes(source, replica);
    assert_int_equal(wait_for_exit(apply), 1);
    expect_sql("1|a", "TABLE t");
}

TEST(changes_in_the_first_format_are_applied_before_current_ones)
{
    const database_env source = create_database(
        POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'new')");
    const database_env replica = create_database(KINDS[2], "CREATE TABLE t" COLUMNS);
    expect_ok(
        "$UNSANITIZED send q '{\"op\":\"c\",\"key\":{\"id\":1},\"before\":null,\"after\":{\"id\":1,"
        "\"note\":\"old\"},\"source\":{\"connector\":\"postgresql\",\"schema\":\"public\","
        "\"table\":\"t\",\"sequence\":1,\"ts_ms\":0}}'");
    send_changes(source, replica);
    expect_ok(APPLY "--dry-run");
    expect_sql("0", "SELECT count(*) FROM sqlite_schema WHERE name = 'qbridge_binding'");
    expect_output("moved 2 changes", APPLY);
    expect_sql("1|new|16", "SELECT t.*, length(source_database) FROM t, qbridge_binding");
}

TEST(a_role_that_cannot_create_the_binding_table_is_given_its_definition)
{
    const database_env source =
        create_database(POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'a')");
    const database_env replica = create_database(
        POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS "; CREATE ROLE narrow LOGIN; GRANT "
                        "ALL ON t TO narrow; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    send_changes(source, replica);
    expect_error(1, "cannot create table qbridge_binding",
                 "DB=${DB/postgres@/narrow@}; " APPLY
                 "2>&1 | tee errors >&2; exit ${PIPESTATUS[0]}");
    expect_sql("0", "SELECT count(*) FROM t");
    expect_ok("grep -o 'CREATE TABLE .*' errors | $SQL && DB=${DB/postgres@/narrow@} && " APPLY);
    expect_sql("1|a", "TABLE t");
}

TEST(a_change_is_not_applied_to_its_own_source)
{
    for (size_t i = 0; i < QB_COUNT(KINDS); i++) {
        create_database(KINDS[i], "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'old')");
        expect_ok(SYNC "t");
        run_sql("UPDATE t SET note = 'new'");
        expect_error(1, "replication cycle", APPLY);
        expect_sql("1|new", "SELECT * FROM t");
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_chain_is_applied_and_a_cycle_stops)
{
    for (size_t i = 0; i < QB_COUNT(KINDS); i += is_long_run() ? 1 : 2) {
        database_env tables[3];
        for (size_t position = 0; position < QB_COUNT(tables); position++) {
            tables[position] =
                create_database(KINDS[(i + position) % QB_COUNT(KINDS)], "CREATE TABLE t" COLUMNS);
            expect_ok(SYNC "t");
        }
        select_database(tables[0]);
        run_sql("INSERT INTO t VALUES (1, 'old')");
        replicate_table(tables[0], tables[1]);
        replicate_table(tables[1], tables[2]);
        expect_sql("1|old", "SELECT * FROM t");
        select_database(tables[0]);
        run_sql("UPDATE t SET note = 'new'");

        send_changes(tables[2], tables[0]);
        expect_error(1, "replication cycle", APPLY);
        expect_sql("1|new", "SELECT * FROM t");
        select_database(tables[1]);
        expect_error(1, "replication cycle", APPLY);
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_following_sync_detects_that_its_table_has_become_a_replica)
{
    const database_env first =
        create_database(POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (1, 'a')");
    const database_env second =
        create_database(POSTGRES_LIBPQ, "CREATE TABLE t" COLUMNS "; INSERT INTO t VALUES (2, 'b')");
    expect_ok("qbridge queue create back");
    const pid_t sync = start_shell("exec qbridge sync --db \"$DB\" --table t --to back --follow");
    wait_until("qbridge receive back");
    replicate_table(first, second);
    wait_until("qbridge peek back | grep '\"a\"'");
    kill(sync, SIGTERM);
    assert_int_equal(wait_for_exit(sync), 0);
    select_database(first);
    expect_error(1, "replication cycle", "qbridge take --apply --db \"$DB\" --from back");

    /* Reverse the direction of replication, by the steps in the manual. */
    expect_ok(SYNC "t --remove && $UNSANITIZED queue purge back");
    select_database(second);
    run_sql("DELETE FROM qbridge_binding WHERE target_table = 't'");
    replicate_table(second, first);
    expect_sql("1|a\n2|b", "SELECT * FROM t ORDER BY id");
}

TEST(row_level_security_that_could_hide_a_row_is_refused)
{
    static const char *const restrictions[] = {
        "CREATE POLICY a ON t FOR SELECT USING (true); CREATE POLICY b ON t FOR INSERT WITH CHECK "
        "(true); CREATE POLICY c ON t FOR UPDATE USING (true)",
        "CREATE POLICY a ON t USING (id > 1)", "CREATE POLICY a ON t TO postgres USING (true)",
        "CREATE POLICY a ON t USING (true); CREATE POLICY b ON t AS RESTRICTIVE FOR DELETE USING "
        "(id > 1)"};
    static const char *const drop_policies =
        "DROP POLICY a ON t; DROP POLICY IF EXISTS b ON t; DROP POLICY IF EXISTS c ON t";
    create_database(POSTGRES_LIBPQ, "CREATE ROLE applier LOGIN");
    for (client_kind client = LIBPQ; client <= ODBC; client++) {
        create_database((database_kind){POSTGRES, client},
                        "CREATE TABLE t" COLUMNS
                        "; INSERT INTO t VALUES (1, 'a'); GRANT ALL ON t TO "
                        "applier; GRANT ALL ON SCHEMA public TO applier; ALTER TABLE t ENABLE ROW "
                        "LEVEL SECURITY");
        expect_ok(
            "$UNSANITIZED send q '{\"op\":\"d\",\"key\":{\"id\":1},\"source\":{\"table\":\"t\"}}'");
        const char *apply =
            "DB=${DB/postgres@/applier@}; DB=${DB/UID=postgres/UID=applier}; " APPLY;
        for (size_t i = 0; i < QB_COUNT(restrictions); i++) {
            run_sql("%s", restrictions[i]);
            expect_error(1, "row-level security restricts", "%s", apply);
            expect_error(1, "CREATE POLICY", "%s --table t --dry-run", apply);
            run_sql("%s", drop_policies);
        }
        assert_int_equal(get_queue_depth("q"), 1);
        run_sql(
            "CREATE POLICY a ON t USING (id > 1); CREATE POLICY b ON t TO applier USING (true)");
        expect_output("moved 1 change", "%s", apply);
        expect_sql("0", "SELECT count(*) FROM t");
    }
}

TEST(a_key_that_changes_its_storage_class_deletes_the_right_row)
{
    static const char *const rows = "SELECT quote(k), n FROM t ORDER BY n";
    const database_env replica =
        create_database(KINDS[2], "CREATE TABLE t (k PRIMARY KEY, n integer)");
    /* The blob x'61' is "YQ==" in a message. */
    const database_env source =
        create_database(KINDS[2], "CREATE TABLE t (k PRIMARY KEY, n integer); INSERT INTO t VALUES "
                                  "(x'61', 1), ('YQ==', 2), (x'62', 3), ('Yg==', 4), (x'63', 5)");
    replicate_table(source, replica);
    select_database(source);
    run_sql(
        "UPDATE t SET k = 'text' WHERE n = 1; UPDATE t SET k = x'00' WHERE n = 4; UPDATE t SET k = "
        "'Yw==' WHERE n = 5");
    const char *expected = run_sql("%s", rows);
    replicate_table(source, replica);
    expect_sql(expected, "%s", rows);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(each_source_schema_is_applied_to_the_schema_of_the_same_name),
        CASE(two_schemas_are_refused_by_a_replica_with_one),
        CASE(a_replica_in_the_database_of_its_source_is_found_on_the_search_path),
        CASE(internal_tables_are_never_a_target),
        CASE(a_table_stays_bound_to_its_source_until_it_is_rebound),
        CASE(a_following_apply_stops_when_its_table_is_rebound),
        CASE(changes_in_the_first_format_are_applied_before_current_ones),
        CASE(a_role_that_cannot_create_the_binding_table_is_given_its_definition),
        CASE(a_change_is_not_applied_to_its_own_source),
        CASE(a_chain_is_applied_and_a_cycle_stops),
        CASE(a_following_sync_detects_that_its_table_has_become_a_replica),
        CASE(row_level_security_that_could_hide_a_row_is_refused),
        CASE(a_key_that_changes_its_storage_class_deletes_the_right_row),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
