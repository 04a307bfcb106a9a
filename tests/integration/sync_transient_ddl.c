/* A sync misses no deletion when DDL is run and undone between two of its runs. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"
#define CREATE_PARTITION "CREATE TABLE added PARTITION OF t FOR VALUES FROM (10) TO (20);"

static void use_partitioned_table(client_kind client)
{
    use_sync_database(POSTGRES, client, COLUMNS);
    run_sql("DROP TABLE t; CREATE TABLE t (" COLUMNS ") PARTITION BY RANGE (id);"
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);"
            "CREATE TABLE leaf PARTITION OF low DEFAULT; INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
}

TEST(rows_of_a_transient_partition_leave_the_replica)
{
    static const char *const removals[] = {
        "DROP TABLE added", "ALTER TABLE t DETACH PARTITION added", "TRUNCATE added"};
    use_partitioned_table(LIBPQ);
    for (size_t i = 0; i < QB_COUNT(removals); i++) {
        /* In one transaction, TRUNCATE keeps the new partition's file node. */
        run_sql("BEGIN; DROP TABLE IF EXISTS added;" CREATE_PARTITION
                "INSERT INTO t VALUES (11, 1), (12, 2); %s; COMMIT",
                removals[i]);
        expect_replica("t", "c11 c12 t r1");
        expect_sql("0", "SELECT count(*) FROM %s", get_log_name());
    }
}

TEST(writes_to_known_partitions_send_no_truncation)
{
    static const client_kind clients[] = {LIBPQ, ODBC};
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_partitioned_table(clients[i]);
        run_sql(CREATE_PARTITION "INSERT INTO t VALUES (2, 2)");
        expect_replica("t", "c2");
        run_sql("INSERT INTO t VALUES (3, 3), (11, 1)");
        expect_replica("t", "c3 c11");
    }
}

TEST(a_partition_that_appears_while_triggers_are_installed_is_detected)
{
    use_partitioned_table(LIBPQ);
    run_sql("CREATE SEQUENCE attempts; CREATE FUNCTION add_partition() RETURNS event_trigger"
            " LANGUAGE plpgsql SET search_path = public AS $$ BEGIN"
            " IF nextval('attempts') = 1 THEN " CREATE_PARTITION " END IF; END $$;"
            "CREATE EVENT TRIGGER add_partition ON ddl_command_start WHEN TAG IN ('CREATE TRIGGER')"
            " EXECUTE FUNCTION add_partition()");
    expect_ok(SYNC "t --resnapshot");
    /* The first attempt was rolled back, including the partition. */
    expect_sql("", "SELECT to_regclass('added')");
    expect_replica("t", "t r1");
}

TEST(writers_of_a_new_partition_do_not_conflict)
{
    use_partitioned_table(LIBPQ);
    run_sql(CREATE_PARTITION);
    run_sql("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (11, 1); PREPARE TRANSACTION "
            "'first'");
    run_sql(
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL lock_timeout = '1s'; INSERT INTO t VALUES "
        "(12, 2); COMMIT");
    run_sql("COMMIT PREPARED 'first'");
    expect_replica("t", "c11 c12 t r1 r11 r12");
}

TEST(a_sync_with_a_write_to_a_new_partition_is_removed_only_after_a_run)
{
    use_partitioned_table(LIBPQ);
    run_sql(CREATE_PARTITION "INSERT INTO t VALUES (11, 1)");
    expect_error(1, "first run the sync without --remove", SYNC "t --remove");
    expect_ok(SYNC "t && " SYNC "t --remove");
    expect_ok(APPLY "--table copy");
    expect_sql("1", "SELECT count(*) FROM copy WHERE id = 11");
}

TEST(a_row_replaced_through_a_transient_unique_index_leaves_the_replica)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_replica("t", "r1 r2");
    run_sql("CREATE UNIQUE INDEX u ON t (v); REPLACE INTO t VALUES (3, 1); DROP INDEX u");
    expect_replica("t", "c3 t r2 r3");
    run_sql("CREATE UNIQUE INDEX u ON t (v); VACUUM; UPDATE OR REPLACE t SET v = 2 WHERE id = 3;"
            "DROP INDEX u");
    expect_replica("t", "u3 t r3");
    expect_ok("(echo 'CREATE UNIQUE INDEX u ON t (v);'; seq -f 'CREATE TABLE later%%g (v);' 40;"
              " echo 'REPLACE INTO t VALUES (4, 2); DROP INDEX u;') | $SQL");
    expect_replica("t", "c4 t r4");
}

TEST(an_unrelated_sqlite_migration_sends_nothing_again)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql("CREATE UNIQUE INDEX kept ON t (v); INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
    run_sql(
        "CREATE TABLE other (v); CREATE UNIQUE INDEX u ON other (v); CREATE INDEX plain ON t (v);"
        "ALTER TABLE other RENAME TO renamed; VACUUM; INSERT INTO t VALUES (2, 2); DROP INDEX u");
    expect_replica("t", "c2");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(rows_of_a_transient_partition_leave_the_replica),
        CASE(writes_to_known_partitions_send_no_truncation),
        CASE(a_partition_that_appears_while_triggers_are_installed_is_detected),
        CASE(writers_of_a_new_partition_do_not_conflict),
        CASE(a_sync_with_a_write_to_a_new_partition_is_removed_only_after_a_run),
        CASE(a_row_replaced_through_a_transient_unique_index_leaves_the_replica),
        CASE(an_unrelated_sqlite_migration_sends_nothing_again),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
