/* An apply compares its tables with the definitions that a sync sends, and maps their names. */
#include "harness/sync.h"

#define SYNC_ALL "$UNSANITIZED sync --db \"$SOURCE_DB\" --to q --schema public "
#define HEADER_NAMES                                                                               \
    "$UNSANITIZED peek %s --json | jq -j '.subject, (.headers // {} | keys[] | "                   \
    "select(test(\"table\")) | \"+\" + .[:5]), \" \"'"

/* Creates a PostgreSQL source with @p schema, as $SOURCE_DB and $SOURCE_SQL. */
static void use_source(server_kind server, const char *schema)
{
    use_new_database(server, LIBPQ);
    run_sql("%s", schema);
    setenv("SOURCE_DB", getenv("DB"), 1);
    setenv("SOURCE_SQL", getenv("SQL"), 1);
}

static void change_source(const char *sql)
{
    setenv("STATEMENT", sql, 1);
    expect_ok("$SOURCE_SQL <<<\"$STATEMENT\" && " SYNC_ALL);
}

TEST(a_run_describes_each_table_once_and_no_excluded_column)
{
    static const char *const modes[] = {"triggers", "wal"};
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        use_source(LOGICAL_POSTGRES,
                   "CREATE TABLE a (id int PRIMARY KEY, secret text); CREATE TABLE b (LIKE a "
                   "INCLUDING ALL); CREATE TABLE empty (LIKE a INCLUDING ALL);"
                   "INSERT INTO a VALUES (1), (2), (3); INSERT INTO b VALUES (1)");
        expect_ok(SYNC_ALL "--columns id --batch 2 --capture %s", modes[i]);
        expect_output("a+other+table a a b+table ", HEADER_NAMES, "q");
        expect_exit(1, "$UNSANITIZED peek q --json | grep secret");
        expect_ok("$UNSANITIZED queue purge q");
        change_source("INSERT INTO b VALUES (3); TRUNCATE b; INSERT INTO b VALUES (4)");
        expect_output("b+other+table b+table b ", HEADER_NAMES, "q");
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_batch_that_was_rolled_back_has_its_headers_again)
{
    static const char *const modes[] = {"triggers", "wal"};
    expect_ok("$UNSANITIZED queue set q --max-bytes 2000");
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        use_source(LOGICAL_POSTGRES,
                   "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
                   "INSERT INTO a SELECT generate_series(1, 20)");
        expect_error(1, "is full", SYNC_ALL "--capture %s", modes[i]);
        expect_output("a+other+table ", HEADER_NAMES, "q --limit 1");
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_topic_gets_no_list_of_tables)
{
    use_source(POSTGRES, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
                         "INSERT INTO a VALUES (1)");
    expect_ok("qbridge topic create all && qbridge topic subscribe all --to q && "
              "qbridge sync --db \"$DB\" --to all --schema public");
    expect_output("a+table ", HEADER_NAMES, "q");
}

TEST(every_mismatch_is_reported_before_the_first_change)
{
    use_source(POSTGRES,
               "CREATE TABLE good (id int PRIMARY KEY, n bigint);"
               "CREATE TABLE absent (id int PRIMARY KEY);"
               "CREATE TABLE columns (id int PRIMARY KEY, lost text, photo bytea);"
               "CREATE TABLE keyed (a int, b text, PRIMARY KEY (a, b));"
               "CREATE TABLE secured (id int PRIMARY KEY); INSERT INTO good VALUES (1, 1)");
    expect_ok(SYNC_ALL);
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE good (id int PRIMARY KEY, n int NOT NULL);"
        "CREATE TABLE columns (id int PRIMARY KEY, photo int, extra int NOT NULL);"
        "CREATE TABLE keyed (a int, b char(3) PRIMARY KEY);"
        "CREATE TABLE secured (id int PRIMARY KEY); ALTER TABLE secured ENABLE ROW LEVEL SECURITY;"
        "DROP ROLE IF EXISTS applier; CREATE ROLE applier LOGIN;"
        "GRANT ALL ON good, keyed, secured TO applier; GRANT SELECT, INSERT ON columns TO applier;"
        "GRANT CREATE ON SCHEMA public TO applier");
    static const char *const expected_lines[] = {
        "has 8 mismatches",
        "\"public.absent\": the table does not exist",
        "has no column \"lost\"",
        "type bytea has no conversion",
        "no value for column \"extra\"",
        "lacks UPDATE, DELETE on public.columns",
        "lacks column \"a\" of the source's key",
        "compares loosely (rtrim)",
        "row-level security",
        "cannot hold every value of the source's type bigint",
        "\"n\" is NOT NULL, and the source's is nullable"};
    for (int is_dry_run = 0; is_dry_run < 2; is_dry_run++) {
        expect_exit(1, "qbridge take --apply --from q --db \"${DB/postgres@/applier@}\" %s",
                    is_dry_run ? "--dry-run" : "");
        for (size_t i = 0; i < QB_COUNT(expected_lines); i++)
            assert_contains(get_last_stderr(), expected_lines[i]);
    }
    assert_int_equal(get_queue_depth("q"), 1);
    expect_ok("qbridge take --apply --from q --db \"${DB/postgres@/applier@}\" --subject good");
    assert_contains(get_last_stderr(), "cannot hold every value");
    expect_sql("1|1", "SELECT * FROM good");
    /* A replica that has started does not stop for a table that has no change. */
    change_source("UPDATE good SET n = 2");
    expect_output("moved 1 change", APPLY "2>&1");
}

TEST(missing_privileges_are_reported_on_mariadb)
{
    use_source(POSTGRES, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)");
    expect_ok(SYNC_ALL);
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE USER applier@'127.0.0.1';"
            "GRANT SELECT, INSERT ON t TO applier@'127.0.0.1'");
    expect_error(1, "lacks UPDATE, DELETE on",
                 "qbridge take --apply --from q --dry-run --db mariadb://applier@127.0.0.1:%d/%s",
                 get_server_port(), get_database_name());
}

TEST(changes_before_a_renamed_column_are_applied_first)
{
    use_source(POSTGRES, "CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)");
    expect_ok(SYNC_ALL);
    change_source("ALTER TABLE t RENAME a TO b; UPDATE t SET b = 2");
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, a int)");
    expect_error(1, "has no column \"b\"", APPLY);
    expect_sql("1|1", "SELECT * FROM t");
    run_sql("ALTER TABLE t RENAME a TO b");
    expect_ok(APPLY);
    expect_sql("1|2", "SELECT * FROM t");
}

TEST(tables_and_columns_are_mapped)
{
    use_source(POSTGRES, "CREATE TABLE t (code char(2) PRIMARY KEY, a int, b int, \"x.y\" bytea);"
                         "CREATE TABLE u (id int PRIMARY KEY, a int); INSERT INTO u VALUES (1, 5);"
                         "INSERT INTO t VALUES ('k1', 1, 2, 'z'), ('k2', 0, 0, '')");
    expect_ok(SYNC_ALL);
    change_source("UPDATE t SET code = 'k3' WHERE a = 1; DELETE FROM t WHERE a = 0");
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE \"Copy\" (id char(2) PRIMARY KEY, a int, b int, photo bytea)");
    expect_ok(APPLY
              "--map-table 'public.t=\"Copy\"' --map-table u=other.v --map code=id --map t.a=b "
              "--map t.b=a --map a=n --map '\"x.y\"=photo' --create-tables");
    expect_sql("k3|2|1|\\x7a", "SELECT * FROM \"Copy\"");
    expect_sql("1|5", "SELECT id, n FROM other.v");
    expect_error(2, "is not of the form", APPLY "--map a");
    expect_error(2, "is not of the form", APPLY "--map-table a.b.c=d");
    expect_error(2, "already mapped", APPLY "--map a=b --map a=c");
    expect_error(2, "cannot be used with --table", APPLY "--table t --map-table a=b");
    expect_error(2, "need --apply", "qbridge take --db \"$DB\" --from q --table t --create-tables");
}

static void send_change(const char *header)
{
    setenv("HEADER", header, 1);
    expect_ok("$UNSANITIZED queue purge q && $UNSANITIZED send q --header \"$HEADER\" '"
              "{\"op\":\"c\",\"key\":{\"id\":1},\"before\":null,\"after\":{\"id\":1},"
              "\"source\":{\"connector\":\"postgresql\",\"schema\":\"public\",\"table\":\"t\"}}'");
}

TEST(a_header_is_validated_and_its_text_is_never_run)
{
    static const char *const cases[][2] = {
        {"table-definition-v2={}", "\"table-definition-v2\" needs a newer qbridge"},
        {"sequences-v2=[]", "needs a newer qbridge"},
        {"table-definition-v1=[", "table-definition-v1 is malformed"},
        {"other-tables-v1=[{}]", "other-tables-v1 is malformed"},
        {"table-definition-v1={\"schema\":\"public\",\"table\":\"t\",\"columns\":[[\"id\"]]}",
         "column 1 of table \"t\" is invalid"},
        {"table-definition-v1={\"schema\":\"public\",\"table\":\"t\",\"columns\":[]}",
         "no valid key"},
        {"other-tables-v1=[{\"schema\":\"information_schema\",\"table\":\"x\",\"columns\":"
         "[[\"id\",\"integer\",32,null,\"\",\"\",1,null]]}]",
         "in a schema of the database's catalog"},
        {"note=none", "the message has no definition"}};
    use_new_database(POSTGRES, LIBPQ);
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        send_change(cases[i][0]);
        expect_error(1, cases[i][1], APPLY "--create-tables");
    }
    send_change("table-definition-v1={\"schema\":\"public\",\"table\":\"t\",\"columns\":["
                "[\"id\",\"integer\",32,null,\"integer CHECK (false)\",\"\",1,null],"
                "[\"a\\\" int, \\\"{b}\",\"text\",0,null,\"text(1), c text\",\"\"]]}");
    expect_ok(APPLY "--create-tables");
    expect_sql("id integer\na\" int, \"{b} text",
               "SELECT column_name || ' ' || data_type FROM information_schema.columns "
               "WHERE table_name = 't' ORDER BY ordinal_position");
    send_change("sequences-v1=[[\"public\",\"s\",\"1\"]]");
    expect_error(1, "sequences-v1 is malformed", APPLY);
}

TEST(many_tables_are_described_within_a_quota)
{
    use_new_database(SQLITE, ODBC);
    expect_ok(
        "for i in {1..40}; do echo \"CREATE TABLE t$i (id integer PRIMARY KEY, a text, b text);\"; "
        "done | $SQL");
    run_sql("INSERT INTO t1 (id) VALUES (1), (2), (3), (4), (5), (6)");
    expect_ok("$UNSANITIZED queue set q --max-bytes 12000 && "
              "qbridge sync --db \"$DB\" --to q --schema main");
    expect_output("true",
                  "$UNSANITIZED peek q --json | jq -s 'map(.headers[\"other-tables-v1\"] // "
                  "empty | length) | length > 1 and max < 3000'");
    use_new_database(SQLITE, ODBC);
    expect_ok(APPLY "--create-tables");
    expect_sql("40", "SELECT count(*) FROM sqlite_schema WHERE name GLOB 't[0-9]*'");
}

TEST(a_sequence_that_no_column_owns_is_advanced_and_never_moved_back)
{
    static const char *const modes[] = {"triggers", "wal"};
    static const char schema[] = "CREATE SEQUENCE invoice; CREATE SEQUENCE countdown INCREMENT -1;"
                                 "CREATE SEQUENCE ahead; CREATE TABLE t (id int PRIMARY KEY);";
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        use_source(LOGICAL_POSTGRES, schema);
        run_sql("SELECT setval('invoice', 5000), setval('countdown', -7), nextval('ahead');"
                "INSERT INTO t VALUES (1), (2), (3)");
        expect_ok(SYNC_ALL "--batch 1 --capture %s", modes[i]);
        expect_output("1", "$UNSANITIZED peek q --json | grep -c sequences-v1");
        change_source("INSERT INTO t VALUES (nextval('invoice'))");
        use_new_database(POSTGRES, LIBPQ);
        run_sql("%s SELECT setval('ahead', 90)", schema);
        expect_ok(APPLY);
        expect_sql("5002|-8|91",
                   "SELECT nextval('invoice'), nextval('countdown'), nextval('ahead')");
    }
}

TEST(a_mariadb_sequence_is_advanced_past_its_cache)
{
    static const char schema[] = "CREATE SEQUENCE invoice CACHE 10; CREATE SEQUENCE unused;"
                                 "CREATE TABLE t (id int PRIMARY KEY);";
    use_new_database(MARIADB, ODBC);
    run_sql("%s INSERT INTO t VALUES (NEXTVAL(invoice))", schema);
    expect_ok(SYNC "t");
    use_new_database(MARIADB, ODBC);
    run_sql("%s", schema);
    expect_ok(APPLY);
    expect_sql("11|1", "SELECT NEXTVAL(invoice), NEXTVAL(unused)");
}

#define PARTITIONED_TABLE                                                                          \
    "CREATE TABLE event (id int PRIMARY KEY) PARTITION BY RANGE (id);"                             \
    "CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (10);"                           \
    "CREATE TABLE late PARTITION OF event DEFAULT;"

TEST(a_partition_that_only_the_source_has_detached_stops_the_apply)
{
    static const char detach[] = "ALTER TABLE event DETACH PARTITION early";
    for (int is_started = 0; is_started < 2; is_started++) {
        use_source(POSTGRES, PARTITIONED_TABLE "INSERT INTO event VALUES (1), (11)");
        use_new_database(POSTGRES, LIBPQ);
        run_sql(PARTITIONED_TABLE);
        if (is_started)
            expect_ok(SYNC_ALL "&& " APPLY);
        change_source(detach);
        expect_error(1, "\"early\" is a partition of \"event\"", APPLY);
        run_sql(detach);
        expect_ok(APPLY);
        expect_sql("11|1", "SELECT * FROM event, early");
    }
}

TEST(text_whose_spelling_a_numeric_column_would_lose_stops_the_apply)
{
    use_source(POSTGRES, "CREATE TABLE t (id int PRIMARY KEY, zip int, price text);"
                         "INSERT INTO t VALUES (1, 12345, '1.50')");
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, zip int, price numeric(5, 2))");
    expect_ok(SYNC_ALL "&& " APPLY);
    change_source("ALTER TABLE t ALTER zip TYPE text; INSERT INTO t VALUES (2, '01234', '2')");
    expect_error(1, "would lose (to accept that, use --allow-loss): \"01234\"", APPLY);
    expect_ok(APPLY "--allow-loss");
    expect_sql("1|12345|1.50\n2|1234|2.00", "SELECT * FROM t ORDER BY id");
    expect_exit(1, "qbridge verify --db \"$SOURCE_DB\" --replica \"$DB\" --table t");
    assert_contains(get_last_stdout(), "01234");
}

TEST(a_default_that_is_set_after_its_column_was_added_fills_no_earlier_row)
{
    static const char migration[] =
        "ALTER TABLE t ADD status text; ALTER TABLE t ALTER status SET DEFAULT 'new'";
    use_source(POSTGRES, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY); %s", migration);
    expect_ok(SYNC_ALL);
    change_source(migration);
    expect_ok(APPLY);
    expect_sql("1|0", "SELECT count(*), count(status) FROM t");
}

TEST(rows_that_one_batch_inserts_and_deletes_advance_the_generated_key)
{
    static const struct {
        server_kind server;
        client_kind client;
        const char *columns;
    } cases[] = {{POSTGRES, LIBPQ, "id serial PRIMARY KEY, v integer"},
                 {MARIADB, ODBC, "id integer AUTO_INCREMENT PRIMARY KEY, v integer"},
                 {SQLITE, ODBC, "id integer PRIMARY KEY AUTOINCREMENT, v integer"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_sync_database(cases[i].server, cases[i].client, cases[i].columns);
        expect_ok(SYNC "t");
        run_sql("INSERT INTO t (v) VALUES (1), (2), (3); UPDATE t SET v = 0; DELETE FROM t");
        expect_replica("t", nullptr);
        run_sql("INSERT INTO copy (v) VALUES (0)");
        expect_sql("4", "SELECT id FROM copy");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_run_describes_each_table_once_and_no_excluded_column, setup_node),
        cmocka_unit_test_setup(a_batch_that_was_rolled_back_has_its_headers_again, setup_node),
        cmocka_unit_test_setup(a_topic_gets_no_list_of_tables, setup_node),
        cmocka_unit_test_setup(every_mismatch_is_reported_before_the_first_change, setup_node),
        cmocka_unit_test_setup(missing_privileges_are_reported_on_mariadb, setup_node),
        cmocka_unit_test_setup(changes_before_a_renamed_column_are_applied_first, setup_node),
        cmocka_unit_test_setup(tables_and_columns_are_mapped, setup_node),
        cmocka_unit_test_setup(a_header_is_validated_and_its_text_is_never_run, setup_node),
        cmocka_unit_test_setup(many_tables_are_described_within_a_quota, setup_node),
        cmocka_unit_test_setup(a_sequence_that_no_column_owns_is_advanced_and_never_moved_back,
                               setup_node),
        cmocka_unit_test_setup(a_mariadb_sequence_is_advanced_past_its_cache, setup_node),
        cmocka_unit_test_setup(a_partition_that_only_the_source_has_detached_stops_the_apply,
                               setup_node),
        cmocka_unit_test_setup(text_whose_spelling_a_numeric_column_would_lose_stops_the_apply,
                               setup_node),
        cmocka_unit_test_setup(
            a_default_that_is_set_after_its_column_was_added_fills_no_earlier_row, setup_node),
        cmocka_unit_test_setup(rows_that_one_batch_inserts_and_deletes_advance_the_generated_key,
                               setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
