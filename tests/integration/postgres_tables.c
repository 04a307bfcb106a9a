/* Tables, types and configurations specific to PostgreSQL. */
#include "harness/items.h"

#define OFFER_FROM "qbridge offer --db \"$DB\" --to q --all --table "
#define TAKE_INTO "qbridge take --db \"$DB\" --from q --table "

/* Moves the rows of @p table to the queue and back, singly and in batches, and compares digests. */
static void expect_round_trip(const char *table)
{
    static const char *const options[] = {"--batch 1", "", "--commit marker"};
    const char *digest = format_string(
        "SELECT count(*), md5(string_agg(t::text, '' ORDER BY t::text)) FROM %s t", table);
    const char *before = run_sql("%s", digest);
    for (size_t i = 0; i < QB_COUNT(options); i++) {
        expect_ok("PGTZ=Asia/Kathmandu PGOPTIONS='-c DateStyle=German -c IntervalStyle=sql_standard"
                  " -c bytea_output=escape -c extra_float_digits=-5' " OFFER_FROM "'%s' %s",
                  table, options[i]);
        expect_sql("0", "SELECT count(*) FROM %s", table);
        expect_ok("PGTZ=America/St_Johns PGOPTIONS='-c DateStyle=SQL,MDY' " TAKE_INTO "'%s' %s",
                  table, options[i]);
        expect_sql(before, "%s", digest);
    }
}

TEST(every_built_in_type_round_trips)
{
    expect_ok("$SQL <\"$SOURCE/tests/integration/postgres_types.sql\"");
    /* The fixture must cover every built-in type of the server. */
    expect_sql("", "SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace"
                   " AND typtype IN ('b', 'r', 'm') AND typcategory <> 'A' AND typname !~"
                   " '^(pg_(?!lsn|snapshot)|reg|gtsvector|aclitem|refcursor)' AND oid NOT IN"
                   " (SELECT atttypid FROM pg_attribute WHERE attrelid = 'everything'::regclass)");
    expect_round_trip("everything");
    run_sql("ALTER TABLE everything DROP a_money"); /* This column had prevented the use of COPY. */
    expect_round_trip("everything");
}

TEST(a_row_reads_the_same_in_any_session)
{
    run_sql(
        "CREATE TABLE t (id int, at timestamptz, span tstzrange, list timestamptz[], gap interval,"
        " cash money, bit bit(1), nan float8, doc jsonb, nothing jsonb, old date);"
        "INSERT INTO t VALUES (1, '2027-01-02 03:04:05.000006Z', '[2027-01-02 00:00Z,)',"
        " '{2027-06-01 12:00Z,infinity}', '-1 day -2 hours', 1234.5, B'1', 'NaN', '{\"a\": "
        "[1.10]}',"
        " 'null', '0044-03-15 BC')");
    expect_ok("PGTZ=Asia/Kathmandu PGDATESTYLE=German " OFFER_FROM "t");
    expect_output("{\"id\":1,\"at\":\"2027-01-02T03:04:05.000006Z\","
                  "\"span\":\"[\\\"2027-01-02 00:00:00+00\\\",)\","
                  "\"list\":\"{\\\"2027-06-01 12:00:00+00\\\",infinity}\",\"gap\":\"P-1DT-2H\","
                  "\"cash\":1234.50,\"bit\":true,\"nan\":\"NaN\",\"doc\":{\"a\": [1.10]},"
                  "\"nothing\":null,\"old\":\"-0043-03-15\"}",
                  "qbridge peek q");
    expect_output(
        "true\n{\"at\":\"time\",\"span\":\"literal\",\"list\":\"literal\",\"gap\":\"literal\","
        "\"doc\":\"json\",\"nothing\":\"json\",\"old\":\"time\"}",
        "qbridge peek q --json | jq -r '.headers[\"json-null.nothing\", \"source-types-v1\"]'");
}

TEST(where_keeps_the_sessions_time_zone)
{
    run_sql("CREATE TABLE t (at timestamptz); INSERT INTO t VALUES ('2027-01-01 20:00Z')");
    expect_output("moved 1 row", "PGTZ=Asia/Tokyo qbridge offer --db \"$DB\" --to q --table t"
                                 " --where \"at::date = '2027-01-02'\"");
}

TEST(json_arrays_fill_array_columns)
{
    run_sql("CREATE TABLE t (words text[], grid numeric(3, 1)[], short name)");
    expect_ok("qbridge send q --lines <<'END'\n"
              "{\"words\":[\"a \\\"b\\\"\",null,\"NULL\"],\"grid\":[[1,2.5],[3,4]]}\n"
              "{\"grid\":[1.25]}\n{\"words\":[{}]}\n{\"words\":[\"\\u0000\"]}\n"
              "{\"short\":\"\u00e9%62s\"}\nEND",
              "x");
    expect_exit(5, TAKE_INTO "t");
    expect_sql("{\"a \\\"b\\\"\",NULL,\"NULL\"}|{{1.0,2.5},{3.0,4.0}}|", "TABLE t");
}

TEST(tables_of_every_structure_round_trip)
{
    run_sql(
        "CREATE TABLE keyless (a int, b text); INSERT INTO keyless SELECT n %% 3, 'same'"
        " FROM generate_series(1, 50) n;"
        "CREATE TABLE parted (id int, part int, PRIMARY KEY (part, id)) PARTITION BY HASH (part);"
        "CREATE TABLE p0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
        "CREATE TABLE p1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);"
        "INSERT INTO parted SELECT n, n %% 5 FROM generate_series(1, 50) n;"
        "CREATE SCHEMA \"Odd.Schema\"; CREATE TABLE \"Odd.Schema\".\"b\u00fccher \"\"{x}\"\"\""
        " (\"select\" text PRIMARY KEY, \"\u540d \"\"\" int, \"A\" int, a int, ctid_ int);"
        "INSERT INTO \"Odd.Schema\".\"b\u00fccher \"\"{x}\"\"\" VALUES ('x', 1, 2, 3), ('y', 4, 5, "
        "6);"
        "CREATE TABLE computed (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, dropped int,"
        " n int, twice int GENERATED ALWAYS AS (n * 2) STORED); ALTER TABLE computed DROP dropped;"
        "INSERT INTO computed (n) SELECT generate_series(1, 50);"
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN feeling AS mood;"
        "CREATE TABLE odd_key (k feeling PRIMARY KEY); INSERT INTO odd_key VALUES ('sad'), "
        "('glad');"
        "CREATE TABLE no_columns (); INSERT INTO no_columns DEFAULT VALUES");
    static const char *const tables[] = {
        "keyless",  "parted",  "\"Odd.Schema\".\"b\u00fccher \"\"{x}\"\"\"",
        "computed", "odd_key", "no_columns"};
    for (size_t i = 0; i < QB_COUNT(tables); i++)
        expect_round_trip(tables[i]);
    run_sql("CREATE TABLE \"My Table\" AS SELECT 1 AS n");
    expect_output("moved 1 row\nmoved 50 rows",
                  OFFER_FROM "'My Table' && " OFFER_FROM "PUBLIC.Keyless");
}

TEST(a_partitions_row_is_distinguished_from_a_row_with_the_same_key)
{
    run_sql(
        "CREATE TABLE parent (id int PRIMARY KEY, side text); CREATE TABLE l () INHERITS (parent);"
        "CREATE TABLE r () INHERITS (parent);"
        "INSERT INTO l SELECT 1, 'left' FROM generate_series(1, 5);"
        "INSERT INTO r SELECT 1, 'right' FROM generate_series(1, 5)");
    expect_output("moved 5 rows", "qbridge offer --db \"$DB\" --to q --table parent --batch 1"
                                  " --where \"side = 'left'\"");
    expect_sql("right|5", "SELECT side, count(*) FROM parent GROUP BY side");
    run_sql("ALTER TABLE r ADD extra int");
    expect_error(1, "would also lose column \"extra\"", OFFER_FROM "parent");
}

TEST(tables_that_cannot_be_moved_safely_are_refused)
{
    run_sql("CREATE UNLOGGED TABLE unlogged_table (id int); CREATE VIEW seen AS SELECT 1 AS id;"
            "CREATE TABLE parted (id int) PARTITION BY LIST (id);"
            "CREATE UNLOGGED TABLE part PARTITION OF parted DEFAULT");
    expect_error(1, "the relation is unlogged", OFFER_FROM "unlogged_table");
    expect_error(1, "the relation is unlogged", TAKE_INTO "unlogged_table");
    expect_error(1, "part \"part\" is unlogged", TAKE_INTO "parted");
    expect_error(1, "the relation is a view", OFFER_FROM "seen");
}

TEST(a_row_that_commits_late_behind_the_job_still_arrives)
{
    create_tables();
    fill_source(6);
    run_sql("DELETE FROM src WHERE id = 1");
    expect_output("moved 6 rows",
                  "FAULT_AT=decided:1 FAULT_DO=\"$SQL -c 'INSERT INTO src VALUES (1)'\""
                  " qbridge-faulty " OFFER " --batch 2");
    expect_each_once(6, true);

    expect_ok("$UNSANITIZED queue purge q; mkfifo open");
    const pid_t writer =
        start_shell("(echo 'BEGIN; INSERT INTO src VALUES (1);'; cat open) | $SQL");
    wait_until(
        "$SQL -c \"SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'\" | grep 1");
    run_sql("INSERT INTO src VALUES (2)");
    expect_output("moved 1 row", "qbridge " OFFER " && echo 'COMMIT;' >open");
    assert_int_equal(wait_for_exit(writer), 0);
    expect_output("moved 1 row", "qbridge " OFFER);
    expect_each_once(2, true);
}

TEST(a_notify_trigger_falls_back_to_marker_commit)
{
    create_tables();
    fill_source(6);
    run_sql(
        "CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NOTIFY news; RETURN "
        "NULL;"
        " END $$; CREATE TRIGGER tell AFTER DELETE ON src EXECUTE FUNCTION tell();"
        "CREATE TRIGGER tell AFTER INSERT ON dst EXECUTE FUNCTION tell()");
    expect_error(1, "--commit marker", "qbridge " OFFER " --commit xa");
    expect_output("6 marker", "qbridge " OFFER " --json | jq -r '\"\\(.moved) \\(.commit)\"'");
    expect_output("moved 6 messages", "qbridge " TAKE);
    expect_all_resolved();
    expect_each_once(6, false);
}

TEST(a_value_that_postgres_would_silently_change_is_dead_lettered)
{
    run_sql(
        "CREATE TABLE t (r real, d float8, y interval year, m interval day to minute, i interval, "
        "z timetz, a timestamptz[], p daterange)");
    expect_ok("tr \\' \\\" <<'END' | qbridge send q --lines\n"
              "{'r':0.1,'d':0.10000000000000001,'y':'P2Y','m':'P1DT2H-3M','i':'1.5 seconds'}\n"
              "{'r':1.6777216e7,'d':5.684341886080802e-14,'y':'PT0S','z':'10:00+02'}\n"
              "{'r':16777217}\n{'d':9007199254740993}\n{'d':0.50000000000000000000001}\n"
              "{'y':'P1Y3D'}\n{'y':'18 months'}\n{'m':'PT1M30S'}\n"
              "{'z':'now'}\n{'a':['Today']}\n{'p':'[yesterday,)'}\nEND");
    expect_exit(5, "qbridge take --db \"$DB\" --table t --from q");
    assert_string_equal(get_last_stdout(), "moved 2 messages, 9 dead-lettered");
    expect_sql("2", "SELECT count(y) FROM t WHERE r IS NOT NULL");
}

TEST(a_deferred_constraint_is_traced_to_its_item)
{
    static const char *const modes[] = {"xa", "marker"};
    create_tables();
    run_sql(
        "CREATE TABLE known AS SELECT n AS id FROM generate_series(1, 500) n WHERE n NOT IN (77, "
        "78, 500);"
        "ALTER TABLE known ADD PRIMARY KEY (id);"
        "ALTER TABLE dst ADD CONSTRAINT is_known FOREIGN KEY (id) REFERENCES known INITIALLY "
        "DEFERRED");
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        fill_source(500);
        expect_ok("$UNSANITIZED queue purge dead-xact && qbridge " OFFER);
        expect_error(5, "is_known", "qbridge " TAKE " --commit %s", modes[i]);
        expect_output("77 78 500", "qbridge peek dead-xact | jq .id | xargs");
        expect_all_resolved();
        expect_each_once(500, false);
    }
}

TEST(a_trigger_that_suppresses_a_row_does_not_lose_it)
{
    create_tables();
    fill_source(30);
    run_sql("ALTER TABLE dst ADD PRIMARY KEY (id); CREATE FUNCTION swallow() RETURNS trigger"
            " LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;"
            "CREATE TRIGGER s BEFORE DELETE ON src FOR EACH ROW WHEN (OLD.id = 3) EXECUTE FUNCTION "
            "swallow();"
            "CREATE TRIGGER s BEFORE INSERT ON dst FOR EACH ROW WHEN (NEW.id = 9) EXECUTE FUNCTION "
            "swallow()");
    expect_error(5, "kept the row from being deleted", "qbridge " OFFER);
    expect_error(5, "kept the row from being inserted", "qbridge " TAKE);
    expect_each_once(30, false);
    expect_error(5, "kept the row",
                 "qbridge send q '{\"id\":9}' && qbridge " TAKE " --on-conflict update");
}

TEST(a_table_that_changes_under_a_job_loses_no_value)
{
    static const char *const faulty_command =
        "FAULT_AT=finished:1 FAULT_DO=\"$SQL -f change\" qbridge-faulty";
    create_tables();
    fill_source(4);
    expect_ok("echo \"ALTER TABLE src ADD price numeric DEFAULT 1.25\" >change; %s " OFFER
              " --batch 2",
              faulty_command);
    expect_output("null null 1.25 1.25", "qbridge peek q | jq .price | xargs");
    expect_error(5, "more decimal places",
                 "echo 'ALTER TABLE dst ADD price numeric(3, 1)' >change; %s " TAKE " --batch 2",
                 faulty_command);
    run_sql("INSERT INTO src SELECT generate_series(1, 4)");
    expect_error(
        1, "would also delete rows in \"child\"",
        "echo 'CREATE TABLE child (id int REFERENCES src ON DELETE CASCADE); INSERT INTO child"
        " VALUES (4)' >change; %s " OFFER " --batch 2",
        faulty_command);
    expect_sql("4", "TABLE child");
    expect_all_resolved();
}

TEST(an_unprivileged_role_on_a_stock_server_gets_a_hint_for_each_requirement)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    create_tables();
    fill_source(6);
    run_sql("CREATE ROLE humble LOGIN");
    const char *unprivileged_offer = "DB=${DB/postgres@/humble@}; qbridge " OFFER;
    expect_error(1, "permission denied for table src", "%s", unprivileged_offer);
    run_sql("GRANT SELECT, UPDATE, DELETE ON src TO humble");
    expect_error(1, "max_prepared_transactions", "%s --commit xa", unprivileged_offer);
    expect_error(1, "have the database's owner run: ", "%s", unprivileged_offer);
    const char *hint_sql = strstr(get_last_stderr(), "CREATE TABLE");
    assert_int_equal(get_queue_depth("q"), 0);
    run_sql("%s SELECT 1", hint_sql);
    expect_output("moved 6 rows", "%s", unprivileged_offer);
}

TEST(a_role_that_may_only_insert_still_dead_letters_duplicate_keys)
{
    create_tables();
    fill_source(100);
    run_sql("ALTER TABLE dst ADD PRIMARY KEY (id); INSERT INTO dst VALUES (7), (70); CREATE ROLE "
            "inserter LOGIN; GRANT INSERT ON dst TO inserter");
    expect_exit(5, "qbridge " OFFER "; DB=${DB/postgres@/inserter@}; qbridge " TAKE);
    expect_output("7\n70", "qbridge peek dead-xact | jq .id");
    expect_sql("100", "SELECT count(*) FROM dst");
}

TEST(a_check_that_reads_the_table_sees_every_earlier_batch)
{
    run_sql("CREATE TABLE d (id integer PRIMARY KEY, v integer CHECK (v > 0));"
            "CREATE FUNCTION follows(i integer) RETURNS boolean LANGUAGE sql AS 'SELECT i < 3 OR "
            "EXISTS (SELECT FROM d WHERE id IN (i - 1, i - 2))';"
            "ALTER TABLE d ADD CHECK (follows(id))");
    expect_ok("seq 2000 | jq -c '{id: ., v: (. %% 37)}' | qbridge send q --lines");
    expect_exit(5, "qbridge take --db \"$DB\" --table d --from q --batch 50");
    assert_string_equal(get_last_stdout(), "moved 1946 messages, 54 dead-lettered");
}

/* The first claim is slow, so later claims use a list of matching keys. A listed row is then
 * updated, and a batch fails. */
TEST(a_slow_condition_still_gives_each_row_once_and_in_order)
{
    create_tables();
    fill_source(400);
    run_sql("CREATE FUNCTION slow(id integer) RETURNS boolean LANGUAGE sql AS 'SELECT true FROM "
            "pg_sleep(CASE id WHEN 2 THEN 0.05 ELSE 0 END)';"
            "CREATE TABLE child (parent integer REFERENCES src); INSERT INTO child VALUES (222)");
    expect_exit(
        5,
        "FAULT_AT=finished:2 FAULT_DO=\"echo 'UPDATE src SET note = NULL WHERE id = 150' | $SQL\" "
        "qbridge-faulty offer --db \"$DB\" --table src --where 'slow(id) AND id %% 2 = 0' --to "
        "q --batch 30");
    assert_string_equal(get_last_stdout(), "moved 199 rows, 1 left behind");
    expect_each_once(400, false);
}

TEST(four_jobs_share_one_prepared_transaction_slot)
{
    static const char *const modes[] = {"xa", "auto"};
    create_tables();
    run_sql("ALTER SYSTEM SET max_prepared_transactions = 1");
    expect_ok("%s && %s", get_server_command("stop"), get_server_command("start"));
    run_sql("ALTER SYSTEM RESET ALL");
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        fill_source(400);
        expect_ok("$UNSANITIZED queue purge q");
        expect_ok("seq 4 | xargs -P 4 -I {} qbridge " OFFER " --batch 5 --commit %s", modes[i]);
        assert_int_equal(get_queue_depth("q"), 400);
        expect_all_resolved();
        expect_each_once(400, true);
    }
    expect_ok("%s && %s", get_server_command("stop"), get_server_command("start"));
}

TEST(a_row_over_the_size_limit_stays_in_its_table)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'),"
            " (2, repeat('x', 17 << 20)), (3, 'c')");
    expect_error(5, "row 2 cannot be moved: the message is too large", OFFER_FROM "t");
    expect_sql("2", "SELECT id FROM t");
}

TEST(a_wrong_address_is_explained)
{
    expect_error(1, "\"nosuch\" does not exist", "DB=${DB%%/*}/nosuch; qbridge " OFFER);
    expect_error(2, "starts with postgresql://", "DB=shop; qbridge " OFFER);
    expect_error(2, "malformed", "DB=$DB?colour=red; qbridge " OFFER);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_built_in_type_round_trips),
        CASE(a_row_reads_the_same_in_any_session),
        CASE(where_keeps_the_sessions_time_zone),
        CASE(json_arrays_fill_array_columns),
        CASE(tables_of_every_structure_round_trip),
        CASE(a_partitions_row_is_distinguished_from_a_row_with_the_same_key),
        CASE(tables_that_cannot_be_moved_safely_are_refused),
        CASE(a_row_that_commits_late_behind_the_job_still_arrives),
        CASE(a_notify_trigger_falls_back_to_marker_commit),
        CASE(a_value_that_postgres_would_silently_change_is_dead_lettered),
        CASE(a_deferred_constraint_is_traced_to_its_item),
        CASE(a_trigger_that_suppresses_a_row_does_not_lose_it),
        CASE(a_table_that_changes_under_a_job_loses_no_value),
        CASE(an_unprivileged_role_on_a_stock_server_gets_a_hint_for_each_requirement),
        CASE(a_role_that_may_only_insert_still_dead_letters_duplicate_keys),
        CASE(a_check_that_reads_the_table_sees_every_earlier_batch),
        CASE(a_slow_condition_still_gives_each_row_once_and_in_order),
        CASE(four_jobs_share_one_prepared_transaction_slot),
        CASE(a_row_over_the_size_limit_stays_in_its_table),
        CASE(a_wrong_address_is_explained),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
