/* A table that has lost its capture, by a new name or otherwise, is not sent without the selection
 * that it had, and not without a truncation. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, name varchar(9), secret varchar(9), region varchar(9)"
#define ROWS "VALUES (1, 'a', 'hidden', 'eu'), (2, 'hidden', 'hidden', 'us')"
#define SELECTION "--columns id,name --where \"region = 'eu'\" "
#define OTHER_SELECTION "--columns id,secret --where \"region = 'us'\" "
#define SYNC_SCHEMA "qbridge sync --db \"$DB\" --to q --schema \"$SCHEMA\" "
#define SIMILAR_TABLE "may be a copy or a new name of table"

/* LOGICAL_POSTGRES selects --capture wal, which is then in $MODE. */
static void use_server(server_kind server)
{
    const bool is_postgresql = server == POSTGRES || server == LOGICAL_POSTGRES;
    const char *schema = is_postgresql ? "public" : "main";
    use_sync_database(server, is_postgresql ? LIBPQ : ODBC, COLUMNS);
    run_sql("DROP TABLE copy; INSERT INTO t " ROWS);
    setenv("SCHEMA", server == MARIADB ? get_database_name() : schema, 1);
    setenv("MODE", server == LOGICAL_POSTGRES ? "--capture wal" : "", 1);
}

/* Empties the queue, and compares the table and the op of each message. */
static void expect_sent(const char *expected)
{
    expect_ok("{ $UNSANITIZED receive q --all || test $? = 3; } >sent && ! grep hidden sent");
    expect_output(expected, "jq -r '.source.table + \":\" + .op' sent | xargs");
}

static void expect_new_name_needs_options(server_kind server)
{
    use_server(server);
    expect_ok(SYNC "t $MODE " SELECTION);
    run_sql("ALTER TABLE t RENAME TO former; CREATE TABLE t (" COLUMNS ");"
            "CREATE TABLE tag (id integer PRIMARY KEY, name varchar(9));"
            "INSERT INTO tag VALUES (1, 'b')");
    expect_error(1, SIMILAR_TABLE, SYNC "former");
    expect_error(1, "synced with --where", SYNC "former --columns id");
    expect_error(1, SIMILAR_TABLE, SYNC_SCHEMA);
    expect_sent("t:r t:t tag:r");
    expect_ok(SYNC "former " SELECTION "&& " SYNC_SCHEMA);
    expect_sent("former:r");
}

TEST(a_renamed_table_needs_its_options_again_on_postgres)
{
    expect_new_name_needs_options(POSTGRES);
}

TEST(a_renamed_table_needs_its_options_again_with_the_write_ahead_log)
{
    expect_new_name_needs_options(LOGICAL_POSTGRES);
}

TEST(a_renamed_table_needs_its_options_again_on_mariadb)
{
    expect_new_name_needs_options(MARIADB);
}

static void expect_swap_needs_options(server_kind server)
{
    use_server(server);
    run_sql("CREATE TABLE staging (" COLUMNS ")");
    expect_ok(SYNC "staging $MODE && " SYNC "t " SELECTION);
    run_sql("ALTER TABLE t RENAME TO swapped; ALTER TABLE staging RENAME TO t;"
            "ALTER TABLE swapped RENAME TO staging");
    /* The first run records the table that now has the name "t". */
    for (int i = 0; i < 2; i++)
        expect_error(1, SIMILAR_TABLE, SYNC_SCHEMA);
    expect_ok(SYNC "staging " SELECTION "&& " SYNC_SCHEMA);
    expect_ok("$UNSANITIZED peek q >sent && ! grep hidden sent && grep '\"r\".*staging' sent");
}

TEST(a_table_that_takes_a_synced_name_needs_its_options_on_postgres)
{
    expect_swap_needs_options(POSTGRES);
}

TEST(a_table_that_takes_a_synced_name_needs_its_options_with_the_write_ahead_log)
{
    expect_swap_needs_options(LOGICAL_POSTGRES);
}

TEST(a_table_that_takes_a_synced_name_needs_its_options_on_mariadb)
{
    expect_swap_needs_options(MARIADB);
}

TEST(a_table_that_takes_a_synced_name_needs_its_options_on_sqlite)
{
    expect_swap_needs_options(SQLITE);
}

TEST(a_removed_table_of_a_renamed_schema_starts_with_a_truncation)
{
    use_server(LOGICAL_POSTGRES);
    run_sql(
        "CREATE SCHEMA a; CREATE TABLE a.u (id integer PRIMARY KEY); INSERT INTO a.u VALUES (1)");
    expect_ok(SYNC "a.u $MODE && " SYNC "a.u --remove");
    run_sql("ALTER SCHEMA a RENAME TO b");
    expect_ok(SYNC "b.u $MODE");
    expect_sent("u:r u:t u:r");
}

TEST(a_renamed_table_is_recognized_by_its_id)
{
    use_server(POSTGRES);
    expect_ok(SYNC "t --columns id,name");
    run_sql("ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME secret TO a;"
            "ALTER TABLE u RENAME region TO b");
    expect_error(1, SIMILAR_TABLE, SYNC_SCHEMA);
}

TEST(a_detached_partition_needs_the_options_of_its_parent)
{
    use_server(POSTGRES);
    run_sql("DROP TABLE t; CREATE TABLE t (" COLUMNS ") PARTITION BY RANGE (id);"
            "CREATE TABLE leaf PARTITION OF t DEFAULT; INSERT INTO t " ROWS);
    expect_ok(SYNC "t " SELECTION);
    run_sql("ALTER TABLE t DETACH PARTITION leaf");
    expect_error(1, SIMILAR_TABLE, SYNC_SCHEMA "--columns '*' --where true");
    expect_sent("t:r t:t");
}

TEST(a_removed_table_needs_its_options_again)
{
    use_server(SQLITE);
    expect_ok(SYNC "t " SELECTION "&& " SYNC "t --remove");
    expect_error(1, "an earlier sync of this table had --columns and --where",
                 SYNC "t --resnapshot");
    expect_ok(SYNC "t " SELECTION);
    expect_sent("t:r t:t t:r");
    expect_ok(SYNC "t --columns '*' --where true && " SYNC "t --remove && " SYNC "t");
}

TEST(a_table_of_another_database_needs_the_options_of_its_namesake)
{
    use_server(MARIADB);
    expect_ok(SYNC "t " SELECTION);
    use_server(MARIADB);
    expect_error(1, SIMILAR_TABLE, SYNC "t");
}

TEST(a_table_whose_registry_was_lost_starts_with_a_truncation)
{
    use_server(POSTGRES);
    expect_ok(SYNC "t --columns id");
    run_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE t (" COLUMNS ");"
            "INSERT INTO t " ROWS);
    expect_error(1, "an earlier sync of this table had --columns", SYNC "t");
    expect_ok(SYNC "t --columns id");
    expect_sent("t:r t:r t:t t:r t:r");
}

TEST(the_options_of_a_schema_outlast_its_registry)
{
    use_server(POSTGRES);
    expect_ok(SYNC_SCHEMA "--columns id");
    run_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
            "CREATE TABLE other (id integer PRIMARY KEY, note text);"
            "INSERT INTO other VALUES (1, 'hidden')");
    expect_ok(SYNC_SCHEMA);
    expect_sent("t:r t:r other:r");
}

static void expect_own_options_are_kept(server_kind server)
{
    use_server(server);
    expect_ok(SYNC_SCHEMA "$MODE " SELECTION);
    run_sql("CREATE TABLE inheriting (" COLUMNS "); INSERT INTO inheriting " ROWS ";"
            "CREATE TABLE own (id integer PRIMARY KEY, name varchar(9), zone varchar(9));"
            "INSERT INTO own VALUES (1, 'a', 'eu'), (2, 'hidden', 'us')");
    expect_ok(SYNC "inheriting && " SYNC "own --where \"zone = 'eu'\"");
    expect_sent("t:r inheriting:r own:r");
    run_sql("INSERT INTO own VALUES (3, 'b', 'eu'), (4, 'hidden', 'us')");
    expect_ok(SYNC_SCHEMA SELECTION);
    expect_sent("own:c");
}

TEST(a_table_inherits_the_options_of_its_schema_and_keeps_its_own)
{
    expect_own_options_are_kept(SQLITE);
}

TEST(a_table_keeps_its_own_options_with_the_write_ahead_log)
{
    expect_own_options_are_kept(LOGICAL_POSTGRES);
}

static void expect_swap_needs_confirmation(server_kind server, const char *other_options)
{
    static const char refusal[] = "confirm by running the sync once";
    use_server(server);
    run_sql("CREATE TABLE u (" COLUMNS "); INSERT INTO u VALUES (3, 'b', 'b', 'us')");
    expect_ok(SYNC "t $MODE " SELECTION "&& " SYNC "u %s", other_options);
    run_sql("ALTER TABLE t RENAME TO swapped; ALTER TABLE u RENAME TO t;"
            "ALTER TABLE swapped RENAME TO u");
    expect_error(1, refusal, SYNC "t --table u");
    expect_error(1, refusal, SYNC "u %s", other_options);
    expect_error(1, refusal, SYNC "u --resnapshot --columns id,name");
    expect_sent("t:r u:r");
    /* This fails if "u" needs a confirmation too. */
    run_shell(SYNC "t --resnapshot %s", other_options);
    expect_error(1, refusal, SYNC "t --table u");
    expect_ok(SYNC "u --resnapshot " SELECTION);
    expect_ok(SYNC "t --table u");
    expect_ok("$UNSANITIZED peek q >sent && ! grep hidden sent && grep '\"r\".*\"u\"' sent");
}

TEST(swapped_tables_need_a_confirmation_on_postgres)
{
    expect_swap_needs_confirmation(POSTGRES, OTHER_SELECTION);
}

TEST(swapped_tables_need_a_confirmation_with_the_write_ahead_log)
{
    expect_swap_needs_confirmation(LOGICAL_POSTGRES, OTHER_SELECTION);
}

TEST(swapped_tables_need_a_confirmation_on_mariadb)
{
    expect_swap_needs_confirmation(MARIADB, OTHER_SELECTION);
}

TEST(swapped_tables_need_a_confirmation_on_sqlite)
{
    expect_swap_needs_confirmation(SQLITE, OTHER_SELECTION);
}

TEST(a_cleared_selection_does_not_apply_to_a_swapped_table)
{
    expect_swap_needs_confirmation(POSTGRES, "--columns '*' --where true");
    expect_swap_needs_confirmation(SQLITE, "--columns '*' --where true");
}

/* On SQLite, the second new table reuses the root page of the first dropped one. */
TEST(rebuilt_tables_keep_the_options_of_their_names)
{
    static const server_kind servers[] = {POSTGRES, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_server(servers[i]);
        run_sql("CREATE TABLE u (" COLUMNS "); INSERT INTO u VALUES (3, 'b', 'b', 'us')");
        expect_ok(SYNC "t " SELECTION "&& " SYNC "u " OTHER_SELECTION);
        for (const char *name = "tu"; *name; name++)
            run_sql("CREATE TABLE rebuilt (" COLUMNS "); INSERT INTO rebuilt SELECT * FROM %c;"
                    "DROP TABLE %c; ALTER TABLE rebuilt RENAME TO %c",
                    *name, *name, *name);
        expect_ok(SYNC "t --table u");
        expect_ok("$UNSANITIZED peek q >sent && ! grep hidden sent");
        expect_output("4", "grep -c '\"op\":\"r\"' sent");
    }
}

/* The swap follows the first batch, and precedes the next check of the catalog. The table "staging"
 * has @p row_count rows, whose keys are lower than those of "t". A single row is preceded by the
 * table "earlier", which provides that batch. */
static void expect_snapshot_stops_at_swap(server_kind server, int row_count, const char *condition)
{
    use_server(server);
    run_sql("CREATE TABLE earlier (n integer PRIMARY KEY); INSERT INTO earlier VALUES (1);"
            "CREATE TABLE staging (" COLUMNS ")");
    run_sql("INSERT INTO staging (id) WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1"
            " FROM n WHERE id < %d) SELECT -id FROM n",
            row_count);
    expect_ok(SYNC "t $MODE " SELECTION);
    setenv("DDL",
           "ALTER TABLE t RENAME TO swapped; ALTER TABLE staging RENAME TO t;"
           "ALTER TABLE swapped RENAME TO staging;",
           1);
    const int exit_code = run_shell("FAULT_AT=decided:1 FAULT_DO='echo \"$DDL\" | $SQL'"
                                    " qbridge-faulty sync --db \"$DB\" --to q %s --table staging"
                                    " --columns '*' --where '%s'",
                                    row_count == 1 ? "--table earlier" : "", condition);
    assert_int_equal(exit_code, 1);
    assert_contains(get_last_stderr(), "this was table");
    /* This would release a row that was copied into the log after the swap. */
    expect_ok("echo \"$DDL\" | $SQL && " SYNC "staging");
    expect_ok("$UNSANITIZED peek q >sent && ! grep hidden sent");
}

TEST(a_snapshot_stops_at_a_swap_of_tables_on_postgres)
{
    expect_snapshot_stops_at_swap(POSTGRES, 1, "true");
}

TEST(a_snapshot_stops_at_a_swap_of_tables_with_the_write_ahead_log)
{
    expect_snapshot_stops_at_swap(LOGICAL_POSTGRES, 30000, "true");
}

TEST(a_snapshot_stops_at_a_swap_of_tables_on_mariadb)
{
    expect_snapshot_stops_at_swap(MARIADB, 1, "true");
}

TEST(a_snapshot_stops_at_a_swap_of_tables_on_sqlite)
{
    expect_snapshot_stops_at_swap(SQLITE, 46000, "id = -46000 OR id > 0");
}

TEST(a_replacement_node_needs_the_options_of_the_lost_one)
{
    use_server(POSTGRES);
    expect_ok(SYNC "t " SELECTION "&& rm -r \"$QBRIDGE_NODE\" && qbridge queue create q");
    expect_error(1, "another node syncs this table with --columns and --where", SYNC "t");
    expect_ok(SYNC "t " SELECTION);
    expect_sent("t:r");
    expect_ok("qbridge queue create other && qbridge sync --db \"$DB\" --table t --to other");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_renamed_table_needs_its_options_again_on_postgres),
        CASE(a_renamed_table_needs_its_options_again_with_the_write_ahead_log),
        CASE(a_renamed_table_needs_its_options_again_on_mariadb),
        CASE(a_table_that_takes_a_synced_name_needs_its_options_on_postgres),
        CASE(a_table_that_takes_a_synced_name_needs_its_options_with_the_write_ahead_log),
        CASE(a_table_that_takes_a_synced_name_needs_its_options_on_mariadb),
        CASE(a_table_that_takes_a_synced_name_needs_its_options_on_sqlite),
        CASE(a_removed_table_of_a_renamed_schema_starts_with_a_truncation),
        CASE(a_renamed_table_is_recognized_by_its_id),
        CASE(a_detached_partition_needs_the_options_of_its_parent),
        CASE(a_removed_table_needs_its_options_again),
        CASE(a_table_of_another_database_needs_the_options_of_its_namesake),
        CASE(a_table_whose_registry_was_lost_starts_with_a_truncation),
        CASE(the_options_of_a_schema_outlast_its_registry),
        CASE(a_table_inherits_the_options_of_its_schema_and_keeps_its_own),
        CASE(a_table_keeps_its_own_options_with_the_write_ahead_log),
        CASE(swapped_tables_need_a_confirmation_on_postgres),
        CASE(swapped_tables_need_a_confirmation_with_the_write_ahead_log),
        CASE(swapped_tables_need_a_confirmation_on_mariadb),
        CASE(swapped_tables_need_a_confirmation_on_sqlite),
        CASE(a_cleared_selection_does_not_apply_to_a_swapped_table),
        CASE(rebuilt_tables_keep_the_options_of_their_names),
        CASE(a_snapshot_stops_at_a_swap_of_tables_on_postgres),
        CASE(a_snapshot_stops_at_a_swap_of_tables_with_the_write_ahead_log),
        CASE(a_snapshot_stops_at_a_swap_of_tables_on_mariadb),
        CASE(a_snapshot_stops_at_a_swap_of_tables_on_sqlite),
        CASE(a_replacement_node_needs_the_options_of_the_lost_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
