/* Debezium's events. tests/integration/kafka_connect.c exchanges them with Debezium itself. */
#include "kafka/suite.h"

#define SYNC "qbridge sync --db \"$DB\" --table t --to $Q --format debezium"
#define APPLY "qbridge take --apply --from $Q --db sqlite:copy.db"

#define KEY_FIELD "{\"type\":\"int32\",\"optional\":false,\"field\":\"id\"}"
#define FIELDS                                                                                     \
    KEY_FIELD ",{\"type\":\"string\",\"optional\":true,\"field\":\"big\"},"                        \
              "{\"type\":\"int32\",\"name\":\"io.debezium.time.Date\",\"field\":\"day\"}"

/* Sends an event of table "t", whose row is @p row, with the key @p id. */
static void send_event(char op, int id, const char *row)
{
    expect_ok("echo '{\"id\":%d}|{\"schema\":{\"fields\":[{\"fields\":[" FIELDS
              "],\"field\":\"after\"}]},\"payload\":"
              "{\"%s\":{\"id\":%d%s},\"source\":{\"version\":\"3\",\"connector\":\"postgresql\","
              "\"schema\":\"public\",\"table\":\"t\"},"
              "\"op\":\"%c\"}}' | " WRITE_TOPIC "-K '|'",
              id, op == 'd' ? "before" : "after", id, row, op);
}

TEST(events_have_keys_schemas_and_tombstones)
{
    use_new_topic(1);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, n numeric(12, 3), v numeric, j json, day date, at "
            "timestamp, b bytea);"
            "INSERT INTO t VALUES (1, -1234.5, 1e20, '{\"a\": 1}', '2026-01-02', '1969-12-31 "
            "23:59:59.999999', '\\x00ff')");
    expect_ok(SYNC);
    run_sql("UPDATE t SET id = 2, n = 'NaN'");
    expect_ok(SYNC);
    /* Debezium 3.6 writes the same row for those values. */
    expect_output("{\"id\":1,\"n\":\"7Sm8\",\"v\":{\"scale\":0,\"value\":\"BWvHXi1jEAAA\"},\"j\":"
                  "\"{\\\"a\\\": 1}\",\"day\":20455,\"at\":-1,\"b\":\"AP8=\"}",
                  READ_TOPIC "-c 1 | jq -c .payload.after");
    expect_output("1 r bytes\n1 d string\n1  \n2 c string", READ_TOPIC
                  "-J | jq -r '[(.key | fromjson | .payload.id), (.payload // \"null\" | fromjson "
                  "| .payload.op, .schema.fields[1].fields[1].type)] | join(\" \")'");
    expect_error(2, "add --format debezium", "qbridge sync --db \"$DB\" --table t --to $Q");
    expect_error(2, "needs the keys and tombstones",
                 "qbridge sync --db \"$DB\" --table t --to q --format debezium");
}

TEST(values_survive_a_round_trip_from_each_database)
{
    static const struct {
        server_kind kind;
        client_kind client;
        const char *sql;
    } sources[] = {
        {POSTGRES, LIBPQ,
         "CREATE TABLE t (id numeric(30) PRIMARY KEY, n int, v numeric, r real, j json, day date, "
         "at timestamptz, tm time, a int[], u uuid);"
         "INSERT INTO t VALUES (-128, 0, 0.000012345678901234567890, 1.1, E' [1,\\n2]', "
         "'0044-03-15 BC', 'infinity', '24:00', '{1,NULL}', gen_random_uuid()),"
         " (128, 0, -1e40, 'NaN', 'null', 'infinity', '12000-01-01 01:02:03.4+02', "
         "'01:02:03.000001', NULL, NULL), (1e29, 0, 0, 0, NULL, '0001-01-01 BC', NULL, NULL, '{}', "
         "NULL)"},
        {MARIADB, ODBC,
         "CREATE TABLE t (id bigint unsigned, k varchar(5) DEFAULT 'a', PRIMARY KEY (id, k), n "
         "int, yes boolean, tm time(2), at "
         "datetime(3), b blob, d decimal(65, 30));"
         "SET sql_mode = ''; INSERT INTO t (id, n, yes, tm, at, b, d) VALUES "
         "(18446744073709551615, 0, 1, '-838:00:00.5', "
         "'0000-00-00', 0x00ff, -0.1), (0, 0, 7, '01:02:03', '2026-01-02 03:04:05.678', '', 0), "
         "(1, 0, 0, NULL, NULL, '__debezium_unavailable_value', 0)"},
        {SQLITE, ODBC,
         "CREATE TABLE t (id integer PRIMARY KEY, n integer, i integer, s text, b blob, x, day "
         "date);"
         "INSERT INTO t VALUES (1, 0, 9223372036854775807, 'é', x'00', 1, 1767225600), (2, 0, 1, "
         "'', x'', '1', '2026-01-02T02:00:00.000+02:00'),"
         " (3, 0, 'abc', x'ff', 1.5, 2.5, 'soon'), (4, 0, 1.5, '__debezium_unavailable_value', "
         "'abcd', x'01', NULL)"}};
    for (size_t i = 0; i < QB_COUNT(sources); i++) {
        use_new_topic(2);
        use_new_database(sources[i].kind, sources[i].client);
        const char *replica = format_string("%s", getenv("DB"));
        run_sql("%.*s", (int)strcspn(sources[i].sql, ";"), sources[i].sql);
        use_new_database(sources[i].kind, sources[i].client);
        run_sql("%s", sources[i].sql);
        expect_ok(SYNC);
        run_sql("UPDATE t SET n = 1");
        expect_ok(SYNC " && qbridge take --apply --from $Q --db '%s' && qbridge verify --db "
                       "\"$DB\" --replica '%s' --table t",
                  replica, replica);
        assert_string_equal(get_last_stderr(), "");
        if (sources[i].kind == SQLITE)
            expect_ok("r='%s'; diff <(sqlite3 -quote \"${DB#sqlite:}\" 'SELECT * FROM t') "
                      "<(sqlite3 -quote \"${r#sqlite:}\" 'SELECT * FROM t')",
                      replica);
    }
}

TEST(sqlite_keys_that_differ_only_in_storage_stay_distinct)
{
    use_new_topic(1);
    use_new_database(SQLITE, ODBC);
#define KEYS_TABLE "CREATE TABLE t (k NOT NULL, at datetime NOT NULL, PRIMARY KEY (k, at))"
    run_sql(KEYS_TABLE "; INSERT INTO t SELECT * FROM (VALUES (1), ('1'), ('ab'), (x'6162'), (2)), "
                       "(VALUES ('2026-01-02 00:00:00'), ('2026-01-02T00:00'), ('2026-01-02'))");
    expect_ok("sqlite3 copy.db '" KEYS_TABLE "' && " SYNC);
    run_sql("DELETE FROM t WHERE k = 1 AND at LIKE '%%T%%'; UPDATE t SET k = '2' WHERE k = 2");
    expect_ok(SYNC " && " APPLY " && q='SELECT * FROM t ORDER BY k, at' && diff <(sqlite3 -quote "
                   "\"${DB#sqlite:}\" \"$q\") <(sqlite3 -quote copy.db \"$q\") >&2");
}

TEST(an_unavailable_value_keeps_the_replicas)
{
#define UNAVAILABLE ",\"big\":\"__debezium_unavailable_value\""
#define QUERY "sqlite3 copy.db 'SELECT * FROM t ORDER BY id'"
    use_new_topic(1);
    send_event('c', 1, ",\"big\":\"first\",\"day\":0");
    send_event('u', 1, UNAVAILABLE ",\"day\":1");
    send_event('c', 2, ",\"big\":\"second\",\"day\":null");
    send_event('d', 2, ",\"big\":\"\",\"day\":0");
    expect_ok("echo '{\"id\":2}|' | " WRITE_TOPIC "-K '|' -Z && touch copy.db");
    send_event('u', 1, UNAVAILABLE ",\"day\":2");
    send_event('u', 3, UNAVAILABLE ",\"day\":2");
    expect_error(1, "the table lacks its row", APPLY " --create-tables");
    expect_output("1|first|1970-01-03", QUERY);
    send_event('d', 3, "");
    send_event('u', 1, ",\"big\":\"second\",\"day\":3");
    send_event('u', 1, UNAVAILABLE ",\"day\":4");
    send_event('c', 4, UNAVAILABLE ",\"day\":2");
    expect_error(1, "REPLICA IDENTITY FULL", APPLY);
    expect_output("1|second|1970-01-05", QUERY);
}

TEST(an_event_that_cannot_be_decoded_exactly_stops_the_apply)
{
    expect_ok("sqlite3 copy.db 'CREATE TABLE t (id integer PRIMARY KEY, big text, day date)'");
    send_event('c', 1, ",\"day\":-2147472692");
    expect_error(1, "as Debezium writes an infinite date", APPLY);
    use_new_topic(2);
    send_event('t', 1, "");
    expect_error(1, "a truncation is not in order", APPLY);
    expect_ok(APPLY " --allow-loss");
    expect_ok("qbridge send q "
              "'{\"after\":{\"id\":1,\"big\":\"AP8=\"},\"source\":{\"version\":\"3\",\"connector\":"
              "\"mysql\",\"table\":\"t\"},\"op\":\"c\"}'");
    expect_error(1, "schemas.enable", "qbridge take --apply --from q --db sqlite:copy.db");
    expect_output("", QUERY);
}

int run_debezium_tests(void)
{
    const struct CMUnitTest tests[] = {
        CASE(events_have_keys_schemas_and_tombstones),
        CASE(values_survive_a_round_trip_from_each_database),
        CASE(sqlite_keys_that_differ_only_in_storage_stay_distinct),
        CASE(an_unavailable_value_keeps_the_replicas),
        CASE(an_event_that_cannot_be_decoded_exactly_stops_the_apply),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
