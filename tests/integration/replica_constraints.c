/* A replica's constraints do not stop a state that was valid at the source. */
#include "harness/sync.h"

#define SCHEMA_SYNC "$UNSANITIZED sync --db \"$DB\" --to q "
#define AS_APPLIER "DB=${DB/postgres@/applier@}; "

static const struct {
    server_kind server;
    client_kind client;
} DATABASES[] = {{POSTGRES, LIBPQ}, {MARIADB, ODBC}, {SQLITE, ODBC}};

static void insert_positions(int row_count)
{
    run_sql("INSERT INTO t (id, position) WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 "
            "FROM n WHERE i < %d) SELECT i, i FROM n",
            row_count);
}

static void create_applier(void)
{
    run_sql("CREATE ROLE applier LOGIN; GRANT ALL ON SCHEMA public TO applier; GRANT ALL ON ALL "
            "TABLES IN SCHEMA public TO applier");
}

TEST(rows_exchange_unique_values_within_and_across_batches)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client,
                          "id integer PRIMARY KEY, position integer");
        run_sql("CREATE UNIQUE INDEX position_key ON copy (position); ALTER TABLE copy ADD note "
                "varchar(9)");
        insert_positions(200);
        expect_ok(SCHEMA_SYNC "--table t && " APPLY "--table copy");
        run_sql("UPDATE copy SET note = 'kept' WHERE id <> 2");
        for (int batch_size = 1000; batch_size >= 10; batch_size /= 100) {
            run_sql("UPDATE t SET position = 201 - position");
            expect_ok(SCHEMA_SYNC "--table t");
            expect_output("moved 200 changes", APPLY "--table copy --batch %d", batch_size);
            expect_sql(run_sql("SELECT id, position FROM t ORDER BY 1"),
                       "SELECT id, position FROM copy ORDER BY 1");
            expect_sql("199", "SELECT count(*) FROM copy WHERE note = 'kept'");
        }
    }
}

TEST(a_duplicate_that_the_source_has_stops_the_apply_and_loses_no_row)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client,
                          "id integer PRIMARY KEY, position integer");
        run_sql("CREATE UNIQUE INDEX position_key ON copy (position)");
        insert_positions(2);
        run_sql("INSERT INTO t VALUES (3, 3)");
        expect_replica("t", "r1 r2 r3");
        run_sql("UPDATE t SET position = 3 - position WHERE id < 3; UPDATE t SET position = 1 "
                "WHERE id = 3");
        expect_error(1, "table \"copy\", key {\"id\":3}",
                     SCHEMA_SYNC "--table t && " APPLY "--table copy");
        assert_contains(get_last_stderr(), "\"position\":1");
        expect_sql("1|2\n2|1\n3|3", "SELECT * FROM copy ORDER BY 1");
        run_sql("UPDATE t SET position = 4 WHERE id = 3");
        expect_replica("t", "u3 u3");
    }
}

TEST(a_following_apply_waits_for_the_other_half_of_an_exchange)
{
    use_sync_database(SQLITE, ODBC, "id integer PRIMARY KEY, position integer");
    insert_positions(2);
    expect_ok("sqlite3 replica.db 'CREATE TABLE t (id integer PRIMARY KEY, position integer "
              "UNIQUE)' && " SCHEMA_SYNC "--table t");
    run_sql("UPDATE t SET position = 3 - position");
    expect_ok(SCHEMA_SYNC "--table t --limit 1");
    const pid_t apply =
        start_shell("exec qbridge take --apply --db sqlite:replica.db --from q --follow --limit 4");
    wait_until("[ -e replica.db-journal ] && sleep 0.3");
    expect_ok(SCHEMA_SYNC "--table t");
    assert_int_equal(wait_for_exit(apply), 0);
    expect_output("1|2\n2|1", "sqlite3 replica.db 'SELECT * FROM t ORDER BY 1'");
}

TEST(foreign_keys_with_a_cycle_and_a_self_reference_do_not_stop_an_apply)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client,
                          "id integer PRIMARY KEY, position integer, other integer");
        run_sql("DROP TABLE copy; CREATE TABLE empty (id integer PRIMARY KEY);"
                "CREATE TABLE copy (id integer PRIMARY KEY, position integer, other integer, "
                "FOREIGN KEY (position) REFERENCES copy (id),"
                " FOREIGN KEY (other) REFERENCES empty (id));"
                "INSERT INTO t VALUES (1, 2, 1), (2, 1, 1)");
        expect_ok(SCHEMA_SYNC "--table t && " APPLY "--table copy --batch 1");
        run_sql("DELETE FROM t WHERE id = 2");
        expect_replica("t", "d2");
        expect_ok(SCHEMA_SYNC "--table t --resnapshot && " APPLY "--table copy --batch 1");
        expect_sql("1|2|1", "SELECT * FROM copy");
    }
}

TEST(a_role_that_cannot_disable_foreign_keys_writes_a_parent_first)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE SCHEMA source; CREATE TABLE source.child (id integer PRIMARY KEY, parent integer);"
        "CREATE TABLE source.parent (id integer PRIMARY KEY, favorite integer);"
        "CREATE TABLE parent (id integer PRIMARY KEY, favorite integer);"
        "CREATE TABLE child (id integer PRIMARY KEY, parent integer REFERENCES parent);"
        "ALTER TABLE parent ADD FOREIGN KEY (favorite) REFERENCES child;"
        "INSERT INTO source.child SELECT i, i FROM generate_series(1, 100) i;"
        "INSERT INTO source.parent SELECT generate_series(1, 100)");
    create_applier();
    expect_ok(SCHEMA_SYNC "--table source.child && " SCHEMA_SYNC
                          "--table source.child --table source.parent");
    expect_output("moved 200 changes", AS_APPLIER APPLY "--batch 30");
    expect_sql("100", "SELECT count(*) FROM child");

    run_sql(
        "INSERT INTO source.parent VALUES (101, 101); INSERT INTO source.child VALUES (101, 101)");
    expect_ok(SCHEMA_SYNC "--table source.child --table source.parent");
    expect_error(1, "GRANT SET ON PARAMETER session_replication_role TO applier", AS_APPLIER APPLY);
    run_sql("ALTER TABLE parent ALTER CONSTRAINT parent_favorite_fkey DEFERRABLE");
    expect_output("moved 2 changes", AS_APPLIER APPLY "--batch 1");
}

TEST(unusual_postgres_tables_are_replicas)
{
    static const char *const definitions[] = {
        "ALTER TABLE copy DROP CONSTRAINT copy_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
        "ALTER TABLE copy ADD UNIQUE (position) DEFERRABLE INITIALLY DEFERRED",
        "ALTER TABLE copy ADD EXCLUDE (position WITH =)",
        "CREATE RULE on_insert AS ON INSERT TO copy DO ALSO NOTIFY inserted; CREATE RULE on_update "
        "AS ON UPDATE TO copy WHERE false DO INSTEAD NOTHING",
        "CREATE TRIGGER skip BEFORE UPDATE ON copy FOR EACH ROW EXECUTE FUNCTION "
        "suppress_redundant_updates_trigger()",
        "CREATE TABLE archive () INHERITS (copy); INSERT INTO archive VALUES (1, 7), (3, 7)"};
    use_new_database(POSTGRES, LIBPQ);
    create_applier();
    for (size_t i = 0; i < 2 * QB_COUNT(definitions); i++) {
        run_sql("DROP TABLE IF EXISTS t, copy CASCADE; CREATE TABLE t (id integer PRIMARY KEY, "
                "position integer);"
                "CREATE TABLE copy (LIKE t INCLUDING ALL); GRANT ALL ON copy TO applier; %s",
                definitions[i / 2]);
        insert_positions(3);
        const char *apply = format_string(SCHEMA_SYNC "--table t && %s" APPLY
                                                      "--table copy --batch 1 --commit marker",
                                          i % 2 ? "" : "PGOPTIONS=-crole=applier ");
        expect_ok("%s", apply);
        run_sql("UPDATE t SET position = position; DELETE FROM t WHERE id = 3; UPDATE t SET "
                "position = 3 - position");
        expect_ok("%s", apply);
        expect_sql("1|2\n2|1", "SELECT * FROM ONLY copy ORDER BY 1");
    }
    expect_sql("1|7\n3|7", "SELECT * FROM archive ORDER BY 1");
}

TEST(a_generated_key_and_a_key_without_overlaps_are_applied)
{
    use_sync_database(
        POSTGRES, LIBPQ,
        "n integer, id integer GENERATED ALWAYS AS (2 * n) STORED PRIMARY KEY, note text");
    run_sql("INSERT INTO t (n) VALUES (1), (2)");
    expect_replica("t", "r2 r4");
    run_sql("UPDATE t SET note = 'a'; UPDATE t SET n = 5 WHERE n = 1; DELETE FROM t WHERE n = 2");
    expect_replica("t", "u2 u4 u10 d4");
    if (get_postgres_version() < 180000)
        return;
    use_sync_database(POSTGRES, LIBPQ,
                      "room int4range, stay int4range, PRIMARY KEY (room, stay WITHOUT OVERLAPS)");
    run_sql("INSERT INTO t VALUES ('[1,2)', '[1,5)')");
    expect_replica("t", nullptr);
    run_sql("UPDATE t SET stay = '[1,3)'; INSERT INTO t VALUES ('[1,2)', '[3,9)')");
    expect_replica("t", nullptr);
}

TEST(a_key_with_a_further_column_keeps_no_stale_row)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY, position integer");
    run_sql("ALTER TABLE copy DROP CONSTRAINT copy_pkey, ADD PRIMARY KEY (position, id)");
    insert_positions(3);
    expect_error(1, "does not begin with it", SCHEMA_SYNC "--table t && " APPLY "--table copy");
    run_sql("ALTER TABLE copy DROP CONSTRAINT copy_pkey, ADD PRIMARY KEY (id, position); UPDATE t "
            "SET position = 5 WHERE id = 1");
    expect_replica("t", "r1 r2 r3 u1");
    run_sql("ALTER TABLE t ALTER position TYPE integer USING CASE id WHEN 2 THEN 20 ELSE position "
            "END; DELETE FROM t WHERE id = 2");
    expect_replica("t", nullptr);
    run_sql("ALTER TABLE t ALTER position TYPE integer USING 10 * position");
    expect_error(1, "another value in a further column",
                 SCHEMA_SYNC "--table t && " APPLY "--table copy");
    expect_ok(SCHEMA_SYNC "--table t --resnapshot");
    expect_replica("t", nullptr);
}

TEST(a_new_identity_key_keeps_the_columns_of_the_replica)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    run_sql("ALTER TABLE copy ALTER id ADD GENERATED ALWAYS AS IDENTITY, ADD note text; INSERT "
            "INTO t VALUES (1)");
    expect_ok(SCHEMA_SYNC "--table t && " APPLY "--table copy");
    run_sql("UPDATE copy SET note = 'a'; UPDATE t SET id = 9");
    expect_ok(SCHEMA_SYNC "--table t && " APPLY "--table copy");
    expect_sql("9|a", "TABLE copy");
}

TEST(an_owned_sequence_that_is_no_plain_default_is_advanced)
{
    const char *definition =
        "CREATE TABLE t (id text PRIMARY KEY); CREATE SEQUENCE number OWNED BY t.id;"
        "ALTER TABLE t ALTER id SET DEFAULT 'INV' || nextval('number')";
    use_new_database(POSTGRES, LIBPQ);
    run_sql("%s; INSERT INTO t DEFAULT VALUES", definition);
    expect_ok(SCHEMA_SYNC "--table t");
    use_new_database(POSTGRES, LIBPQ);
    run_sql("%s", definition);
    expect_ok(APPLY);
    run_sql("INSERT INTO t DEFAULT VALUES");
    expect_sql("INV1\nINV2", "TABLE t ORDER BY 1");
}

TEST(a_key_can_be_a_domain_over_an_enum)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE TYPE label AS ENUM ('b', 'a', 'c'); CREATE DOMAIN checked_label AS label;"
        "CREATE TABLE t (id checked_label PRIMARY KEY); CREATE TABLE copy (LIKE t INCLUDING ALL);"
        "INSERT INTO t VALUES ('a'), ('b'), ('c')");
    expect_replica("t", "rb ra rc");
    run_sql("DELETE FROM t WHERE id::text <> 'a'");
    expect_replica("t", "db dc");
}

TEST(a_copy_overwrites_rows_that_the_replica_has)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_sync_database(DATABASES[i].server, DATABASES[i].client,
                          "id integer PRIMARY KEY, position integer");
        insert_positions(300);
        run_sql("INSERT INTO copy VALUES (150, 0)");
        expect_replica("t", nullptr);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(rows_exchange_unique_values_within_and_across_batches, setup_node),
        cmocka_unit_test_setup(a_duplicate_that_the_source_has_stops_the_apply_and_loses_no_row,
                               setup_node),
        cmocka_unit_test_setup(a_following_apply_waits_for_the_other_half_of_an_exchange,
                               setup_node),
        cmocka_unit_test_setup(foreign_keys_with_a_cycle_and_a_self_reference_do_not_stop_an_apply,
                               setup_node),
        cmocka_unit_test_setup(a_role_that_cannot_disable_foreign_keys_writes_a_parent_first,
                               setup_node),
        cmocka_unit_test_setup(unusual_postgres_tables_are_replicas, setup_node),
        cmocka_unit_test_setup(a_generated_key_and_a_key_without_overlaps_are_applied, setup_node),
        cmocka_unit_test_setup(a_key_with_a_further_column_keeps_no_stale_row, setup_node),
        cmocka_unit_test_setup(a_new_identity_key_keeps_the_columns_of_the_replica, setup_node),
        cmocka_unit_test_setup(an_owned_sequence_that_is_no_plain_default_is_advanced, setup_node),
        cmocka_unit_test_setup(a_key_can_be_a_domain_over_an_enum, setup_node),
        cmocka_unit_test_setup(a_copy_overwrites_rows_that_the_replica_has, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
