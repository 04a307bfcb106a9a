/* A value converted between column types keeps its meaning, or is dead-lettered. */
#include "harness/scenarios.h"

#include <stdio.h>

typedef enum database_index {
    PG,
    PG_ODBC,
    MARIA,
    LITE,
    DATABASE_COUNT,
    MESSAGE = DATABASE_COUNT /* The source is a message with no types, whose value is JSON. */
} database_index;

typedef struct conversion_case {
    database_index source;
    const char *source_type;
    const char *value;
    database_index target;
    const char *target_type;
    const char *expected; /* The target client's output, or "!" and a dead letter's reason. */
    const char *rounded;  /* The expected result with --round, or nullptr to skip that run. */
} conversion_case;

static char addresses[DATABASE_COUNT][300];
static char clients[DATABASE_COUNT][600];

static void use_database(database_index index)
{
    setenv("DB", addresses[index], 1);
    setenv("SQL", clients[index], 1);
}

static int setup_databases(void **state)
{
    static const server_kind servers[] = {POSTGRES, POSTGRES, MARIADB, SQLITE};
    setup_node(state);
    for (database_index i = PG; i < DATABASE_COUNT; i++) {
        use_new_database(servers[i], i == PG ? LIBPQ : ODBC);
        snprintf(addresses[i], sizeof addresses[i], "%s", getenv("DB"));
        snprintf(clients[i], sizeof clients[i], "%s", getenv("SQL"));
        if (servers[i] == POSTGRES)
            run_sql("CREATE EXTENSION hstore; CREATE EXTENSION seg; CREATE EXTENSION cube;"
                    "CREATE DOMAIN country AS char(2); CREATE DOMAIN counter AS bigint;"
                    "CREATE TYPE line AS (note text, price numeric(5, 2), at timestamptz[])");
    }
    return 0;
}

static void send_value(const conversion_case *test, const char *options)
{
    if (test->source == MESSAGE) {
        setenv("BODY", format_string("{\"id\":1,\"v\":%s}", test->value), 1);
        expect_ok("$UNSANITIZED send q \"$BODY\"");
        return;
    }
    use_database(test->source);
    run_sql(
        "DROP TABLE IF EXISTS s; CREATE TABLE s (id int PRIMARY KEY, v %s); INSERT INTO s VALUES "
        "(1, %s)",
        test->source_type, test->value);
    expect_ok("$UNSANITIZED offer --db \"$DB\" --table s --all --to q %s", options);
}

static void expect_stored(const conversion_case *test, const char *options, const char *expected)
{
    use_database(test->target);
    run_sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v %s)", test->target_type);
    const int status = run_shell("qbridge take --db \"$DB\" --table t --from q %s", options);
    if (status != (expected[0] == '!' ? 5 : 0))
        fail_msg("%s into %s: exit %d: %s", test->value, test->target_type, status,
                 get_last_stderr());
    if (expected[0] == '!')
        assert_contains(get_last_stderr(), expected + 1);
    else
        expect_sql(expected, "SELECT %s FROM t",
                   test->target == MARIA &&
                           qb_span_starts_with(qb_span_from_text(test->target_type), "bit")
                       ? "v + 0"
                       : "v");
}

static void check_conversions(const conversion_case *tests, size_t count, const char *offer_options)
{
    for (const conversion_case *test = tests; test < tests + count; test++) {
        send_value(test, offer_options);
        expect_stored(test, "", test->expected);
        if (test->rounded) {
            expect_ok("$UNSANITIZED queue requeue dead-xact");
            expect_stored(test, "--round", test->rounded);
        }
        expect_ok("$UNSANITIZED queue purge dead-xact");
    }
}

/* clang-format off */
static const conversion_case TYPED[] = {
    {PG, "bit(8)", "B'00000101'", MARIA, "bit(8)", "5", nullptr},
    {MARIA, "bit(8)", "101", PG, "bit(8)", "01100101", nullptr},
    {MARIA, "bit(8)", "101", MARIA, "bit(8)", "101", nullptr},
    {LITE, "text", "'{\"a\":1}'", PG, "jsonb", "{\"a\": 1}", nullptr},
    {LITE, "text", "'{\"a\":1'", PG, "jsonb", "!is text that is not JSON", nullptr},
    {PG, "jsonb", "'\"123\"'", LITE, "text", "\"123\"", nullptr},
    {PG, "jsonb", "'123'", PG, "text", "123", nullptr},
    {PG, "jsonb", "'null'", MARIA, "text", "null", nullptr},
    {PG, "int[]", "'{}'", PG, "jsonb", "\"{}\"", nullptr},
    {MARIA, "varbinary(20)", "'Main_Page'", PG, "text", "Main_Page", nullptr},
    {MARIA, "varbinary(20)", "x'ff'", PG, "text", "!its bytes are not UTF-8", nullptr},
    {LITE, "text", "'abcd'", PG, "bytea", "\\x61626364", nullptr},
    {PG, "float8", "'-Infinity'", PG, "text", "-Infinity", nullptr},
    {LITE, "datetime", "'2024-01-01T10:00:00.000+02:00'", LITE, "datetime", "2024-01-01T10:00:00.000+02:00", nullptr},
    {LITE, "datetime", "'2024-01-01T10:00:00.000+02:00'", PG, "timestamp", "2024-01-01 08:00:00", nullptr},
    {PG, "boolean", "true", LITE, "integer", "1", nullptr},
    {MARIA, "tinyint(1)", "1", PG, "smallint", "1", nullptr},
    {MARIA, "tinyint(1)", "2", PG, "smallint", "2", nullptr},
};

static const conversion_case SPECIAL_SOURCES[] = {
    {LITE, "json", "'{\"a\":1}] \"rest'", PG, "text", "{\"a\":1}] \"rest", nullptr},
    {LITE, "integer", "0.1 + 0.2", LITE, "text", "0.30000000000000004", nullptr},
    {MARIA, "json", "'[1.]'", PG, "jsonb", "!is text that is not JSON", nullptr},
    {MARIA, "float(10, 6)", "151.207993", PG, "numeric", "151.207993", nullptr},
    {MARIA, "float(10, 2)", "0.1", MARIA, "float(10, 2)", "0.10", nullptr},
    {PG, "real", "'3.4028235e38'", MARIA, "float", "3.40282e38", nullptr},
    {PG, "char(12)", "'2024-02-29'", LITE, "date", "2024-02-29", nullptr},
    {PG, "bytea", "'a'", MARIA, "binary(2)", "!shorter than the column's fixed width", nullptr},
};

static const conversion_case UNTYPED[] = {
    {MESSAGE, "", "\"YWJj\"", PG, "bytea", "\\x616263", nullptr},
    {MESSAGE, "", "\"abc\"", PG, "jsonb", "\"abc\"", nullptr},
    {MESSAGE, "", "\"00000101\"", MARIA, "bit(8)", "!is ambiguous", nullptr},
    {MESSAGE, "", "\"AUSTRIA\"", PG_ODBC, "country", "!too long", nullptr},
    {MESSAGE, "", "\"ab\"", PG_ODBC, "\"char\"", "!too long", nullptr},
    {MESSAGE, "", "\"2\"", MARIA, "enum('5', '3', '1')", "!is not a label", nullptr},
    {MESSAGE, "", "\"b'\\\\,\"", MARIA, "enum('a', 'b''\\,')", "b'\\,", nullptr},
    {MESSAGE, "", "3", MARIA, "set('a', 'b')", "!is not a label", nullptr},
    {MESSAGE, "", "null", MARIA, "timestamp NOT NULL", "!is null", nullptr},
    {MESSAGE, "", "\"a &\"", PG, "tsquery", "!tsquery", nullptr},
    {MESSAGE, "", "\"NaN\"", PG, "money", "!not a finite number", nullptr},
    {MESSAGE, "", "-1", PG, "oid", "!is negative", nullptr},
    {MESSAGE, "", "18446744073709551615", PG, "oid", "!out of the column's range", nullptr},
    {MESSAGE, "", "{\"a\":{\"b\":1,\"\\u0062\":2}}", PG, "jsonb", "!has a duplicate key", nullptr},
    {MESSAGE, "", "[{\"b\":1},{\"b\":2}]", PG, "jsonb[]", "{\"{\\\"b\\\": 1}\",\"{\\\"b\\\": 2}\"}", nullptr},
    {MESSAGE, "", "\"10:00\"", PG, "timetz", "10:00:00+00", nullptr},
};

static const conversion_case LOSSY_INPUT[] = {
    {MESSAGE, "", "\"a=>1, \\\"a\\\"=>2\"", PG, "hstore", "!has a duplicate key", nullptr},
    {MESSAGE, "", "\"a=>\\\",a=>1\\\",b=>a\"", PG, "hstore", "\"a\"=>\",a=>1\", \"b\"=>\"a\"", nullptr},
    {MESSAGE, "", "[\"b=>1,b=>1\"]", PG_ODBC, "hstore[]", "!has a duplicate key", nullptr},
    {MESSAGE, "", "\"1..1.23456789\"", PG, "seg", "!more digits", "1 .. 1.23457"},
    {MESSAGE, "", "\"1.23456..2.50000e3\"", PG, "seg", "1.23456 .. 2500.00", nullptr},
    {MESSAGE, "", "\"(1,9007199254740993)\"", PG, "cube", "!more digits", nullptr},
    {MESSAGE, "", "\"4294967297\"", PG, "xid", "!out of the column's range", nullptr},
    {MESSAGE, "", "\"010\"", PG, "cid", "10", nullptr},
    {MESSAGE, "", "-1", PG, "xid8", "!out of the column's range", nullptr},
    {MESSAGE, "", "1.005", PG, "cidr", "!not a network address", nullptr},
    {MARIA, "inet6", "'::1'", PG, "interval", "!is not an interval", nullptr},
    {MESSAGE, "", "\"a:20000\"", PG, "tsvector", "!position above 16383", nullptr},
    {MESSAGE, "", "[\"a:1A 'a':1B\"]", PG_ODBC, "tsvector[]", "!two weights", nullptr},
    {LITE, "text", "(WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 257)"
     " SELECT group_concat('a:' || i, ' ') FROM n)", PG, "tsvector", "!over 256 positions", nullptr},
    {MESSAGE, "", "\"'b'':20000 c':16383A,1 a:1,1d\"", PG, "tsvector", "'a':1 'b'':20000 c':1,16383A", nullptr},
    {PG, "numrange", "'(1,2)'", PG, "int4range", "!bounds the column would move", "empty"},
    {PG, "nummultirange", "'{(,1),[3,4]}'", PG_ODBC, "int8multirange", "!bounds the column would move", nullptr},
    {PG, "tsrange[]", "ARRAY[tsrange('2026-01-01', '2026-01-02', '[]')]", PG, "daterange[]", "!bounds the column would move", nullptr},
    {PG, "numrange", "'(,2)'", PG, "int4range", "(,2)", nullptr},
    {PG, "daterange", "'(-infinity,infinity]'", PG, "daterange", "(-infinity,infinity]", nullptr},
    {MESSAGE, "", "\"[1,2]\"", PG, "int4range", "[1,3)", nullptr},
    {PG, "int[]", "'{101}'", PG, "bit(3)[]", "!read its digits as bits", nullptr},
};

static const conversion_case PRECISE[] = {
    {MESSAGE, "", "9223372036854775807", MARIA, "double", "!more digits", nullptr},
    {MESSAGE, "", "8.589973e9", PG, "real", "!more digits", "8.589974e+09"},
    {PG, "bit(3)[]", "'{101}'", PG, "int[]", "!array of bit strings", nullptr},
    {MESSAGE, "", "\"2026-12-31T23:59:59.999999999Z\"", PG, "timestamptz", "!finer fraction",
     "2027-01-01 00:00:00+00"},
    {MESSAGE, "", "\"2026-12-31T23:59:59.999999000Z\"", PG, "timestamptz",
     "2026-12-31 23:59:59.999999+00", nullptr},
    {MESSAGE, "", "\"2026-02-28T23:59:59.9999995\"", MARIA, "datetime(6)", "!finer fraction",
     "2026-03-01 00:00:00.000000"},
    {MESSAGE, "", "\"09:59:59.96\"", MARIA, "time(1)", "!finer fraction", "10:00:00.0"},
    {MESSAGE, "", "[1e-5, 1.005]", PG, "numeric(5, 2)[]", "!more decimal places", "{0.00,1.01}"},
    {MESSAGE, "", "[1.500, null]", PG_ODBC, "numeric(5, 2)[]", "{1.50,NULL}", nullptr},
    {MESSAGE, "", "\"[2026-01-01 10:00,)\"", PG, "daterange", "!has a time of day", "[2026-01-01,)"},
    {MESSAGE, "", "\"(\\\"a,\\\"\\\"1.234\\\",1.239,)\"", PG, "public.line", "!more decimal places",
     "(\"a,\"\"1.234\",1.24,)"},
    {MESSAGE, "", "\"(,,{now})\"", PG, "public.line", "!is not an ISO 8601", nullptr},
    {MESSAGE, "", "\"PT0.0000001S\"", PG, "interval", "!more decimal places", "00:00:00"},
    {MESSAGE, "", "-99.995", MARIA, "decimal(5, 2)", "!more decimal places", "-100.00"},
    {MESSAGE, "", "-1e-18", MARIA, "double(30, 20)", "!more digits", nullptr},
    {MESSAGE, "", "950", PG, "numeric(3, -2)", "!more decimal places", "1000"},
    {MESSAGE, "", "2.5", LITE, "integer", "!is not a whole number", "3"},
    {MESSAGE, "", "1704103200000", PG, "real", "!more digits", "1.7041032e+12"},
    {MESSAGE, "", "10000000000", PG, "real", "1e+10", nullptr},
    {PG, "numeric", "123456789012345680000", LITE, "numeric", "!more digits", nullptr},
    {PG, "real", "2147483648", PG, "bigint", "2147483648", nullptr},
    {PG_ODBC, "float8", "1152921504606846976", LITE, "integer", "1152921504606846976", nullptr},
    {MARIA, "float", "123456792", MARIA, "double", "123456792", nullptr},
    {LITE, "real", "1152921504606846976", PG, "numeric", "1152921504606846976", nullptr},
    {PG, "float8", "1e15", PG, "real", "!more digits", "1e+15"},
    {PG, "real[]", "'{2147483648}'", PG, "counter[]", "!omits its last digits", "{2147483600}"},
    {PG, "real[]", "'{2147483648}'", PG, "real[]", "{2.1474836e+09}", nullptr},
    {PG, "numeric", "300000.1", MARIA, "float(12, 2)", "!more digits", "300000.09"},
    {MARIA, "double(20, 16)", "-0.07", MARIA, "double(20, 16)", "-0.0700000000000000", nullptr},
    {PG, "jsonb", "'[1,null]'", PG, "jsonb[]", "{1,\"null\"}", nullptr},
    {PG, "real", "1.7041032e12", PG, "real", "1.7041032e+12", nullptr},
    {MESSAGE, "", "16777217", PG, "real", "!more digits", "1.6777216e+07"},
    {MESSAGE, "", "1e999", LITE, "real", "!out of the column's range", "!out of the column's range"},
};
/* clang-format on */

TEST(a_value_converts_by_the_type_of_its_source)
{
    check_conversions(TYPED, QB_COUNT(TYPED), "");
    check_conversions(SPECIAL_SOURCES, QB_COUNT(SPECIAL_SOURCES), "");
}

TEST(xml_carries_the_same_types)
{
    check_conversions(TYPED, QB_COUNT(TYPED), "--format xml");
}

TEST(a_message_without_types_is_read_by_its_column)
{
    check_conversions(UNTYPED, QB_COUNT(UNTYPED), "");
}

TEST(text_that_a_type_would_alter_as_it_parses_is_a_dead_letter)
{
    check_conversions(LOSSY_INPUT, QB_COUNT(LOSSY_INPUT), "");
}

TEST(excess_precision_is_a_dead_letter_unless_it_may_be_rounded)
{
    check_conversions(PRECISE, QB_COUNT(PRECISE), "");
}

TEST(json_keeps_its_white_space)
{
    static const char *const formats[] = {"json", "xml"};
    static const char *const hex_queries[] = {[PG] = "encode(convert_to(v::text, 'UTF8'), 'hex')",
                                              [MARIA] = "lower(hex(v))",
                                              [LITE] = "lower(hex(v))"};
    static const database_index route[] = {PG, MARIA, LITE, PG};
    for (size_t i = 0; i < QB_COUNT(formats); i++) {
        use_database(PG);
        run_sql("%s", "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v json);"
                      "INSERT INTO t VALUES (1, E' \\t{\\r\\n\\t \"a b\":\\t\\t\\n[1 ]}\\n'),"
                      " (2, E'null\\n'), (3, ' \"a\" '), (4, E'[1,\\t 2]')");
        const char *expected = run_sql("SELECT %s FROM t ORDER BY id", hex_queries[PG]);
        for (size_t step = 1; step < QB_COUNT(route); step++) {
            expect_output("4",
                          "qbridge offer --db \"$DB\" --table t --all --to q --format %s >&2 &&"
                          " qbridge peek q --limit 9 | wc -l",
                          formats[i]);
            use_database(route[step]);
            run_sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v json)");
            expect_ok("qbridge take --db \"$DB\" --table t --from q");
            expect_sql(expected, "SELECT %s FROM t ORDER BY id", hex_queries[route[step]]);
        }
    }
}

TEST(a_body_that_only_starts_as_json_is_not_json)
{
    use_database(LITE);
    run_sql("CREATE TABLE ids (id int)");
    expect_ok("qbridge send q '{\"id\":1}\"text' && qbridge send q $'{\"id\":\\f2}' &&"
              " qbridge send q '{\"id\":3}'");
    expect_error(5, "not JSON", "qbridge take --db \"$DB\" --table ids --from q");
    expect_sql("3", "SELECT id FROM ids");
    expect_ok("$UNSANITIZED queue purge dead-xact");
}

TEST(a_newer_format_of_types_is_refused)
{
    use_database(LITE);
    run_sql("CREATE TABLE newer (id int)");
    expect_ok("qbridge send q '{\"id\":1}' --header 'source-types-v2={}'");
    expect_error(5, "needs a newer qbridge", "qbridge take --db \"$DB\" --table newer --from q");
    expect_ok("$UNSANITIZED queue purge dead-xact");
}

TEST(a_replica_key_of_another_type_merges_no_rows)
{
    use_database(LITE);
    run_sql("CREATE TABLE keyed (k text PRIMARY KEY); INSERT INTO keyed VALUES ('7'), ('7.0')");
    expect_ok("qbridge sync --db \"$DB\" --table keyed --to q");
    use_database(PG);
    run_sql("CREATE TABLE keyed (k numeric PRIMARY KEY)");
    expect_error(1, "two rows could be merged",
                 "qbridge take --apply --round --db \"$DB\" --from q");
    expect_sql("7", "SELECT k FROM keyed");
    expect_ok("qbridge receive q");
}

TEST(a_float_key_applies_to_its_own_type)
{
    use_database(PG);
    run_sql("CREATE TABLE floats (a real, b float8, PRIMARY KEY (a, b));"
            "CREATE TABLE float_copy (LIKE floats INCLUDING ALL);"
            "INSERT INTO floats VALUES (3e10, 1e23), (3e30, 0.1), (2147483648, 1e17), (33554448, "
            "3e15)");
    expect_ok("qbridge sync --db \"$DB\" --table floats --to q &&"
              " qbridge take --apply --db \"$DB\" --table float_copy --from q");
    expect_sql("4", "SELECT count(*) FROM floats NATURAL JOIN float_copy");
}

TEST(two_doubles_do_not_update_one_real_key)
{
    use_database(PG);
    run_sql("CREATE TABLE single_keys (k real PRIMARY KEY, n int)");
    send_lines("{\"k\":0.1,\"n\":1} {\"k\":0.10000000149011612,\"n\":2}");
    expect_error(5, "two rows could be merged",
                 "qbridge take --db \"$DB\" --table single_keys --from q --on-conflict update");
    expect_sql("0.1|1", "SELECT * FROM single_keys");
    expect_ok("$UNSANITIZED queue purge dead-xact");
}

TEST(the_largest_float_updates_a_float_key)
{
    use_database(MARIA);
    run_sql("CREATE TABLE largest_keys (k float PRIMARY KEY, n int)");
    send_lines("{\"k\":3.4028235e38,\"n\":1} {\"k\":3.4028235e38,\"n\":2} "
               "{\"k\":3.4028234663852886e38,\"n\":3}");
    expect_error(5, "two rows could be merged",
                 "qbridge take --db \"$DB\" --table largest_keys --from q --on-conflict update");
    expect_sql("2", "SELECT n FROM largest_keys");
    expect_output("3", "qbridge peek dead-xact | jq .n");
    expect_ok("$UNSANITIZED queue purge dead-xact");
}

TEST(the_generic_dialect_is_exact_or_refuses)
{
    use_database(PG_ODBC);
    run_sql("CREATE TABLE zoned (id int PRIMARY KEY, at timestamptz); INSERT INTO zoned VALUES (1, "
            "'infinity')");
    expect_error(1, "cannot transfer column \"at\" of type timestamptz exactly",
                 "qbridge offer --db \"$DB;Dialect=generic\" --table zoned --all --to q");
    use_database(MARIA);
    run_sql("CREATE TABLE floats (id int PRIMARY KEY, f float)");
    expect_error(1, "cannot transfer column \"f\"",
                 "qbridge offer --db \"$DB?Dialect=generic\" --table floats --all --to q");
    use_database(LITE);
    run_sql("CREATE TABLE reals (id integer PRIMARY KEY, r real, t text);"
            "INSERT INTO reals VALUES (1, 0.1 + 0.2, 'a' || char(0) || 'b')");
    expect_output("{\"id\":1,\"r\":0.30000000000000004,\"t\":\"a\\u0000b\"}",
                  "qbridge offer --db \"odbc:Driver=SQLite3;Dialect=generic;Database=${DB#*:}\""
                  " --table reals --all --to q >&2 && qbridge receive q");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_value_converts_by_the_type_of_its_source, setup_databases),
        cmocka_unit_test_setup(xml_carries_the_same_types, setup_databases),
        cmocka_unit_test_setup(a_message_without_types_is_read_by_its_column, setup_databases),
        cmocka_unit_test_setup(text_that_a_type_would_alter_as_it_parses_is_a_dead_letter,
                               setup_databases),
        cmocka_unit_test_setup(excess_precision_is_a_dead_letter_unless_it_may_be_rounded,
                               setup_databases),
        cmocka_unit_test_setup(json_keeps_its_white_space, setup_databases),
        cmocka_unit_test_setup(a_body_that_only_starts_as_json_is_not_json, setup_databases),
        cmocka_unit_test_setup(a_newer_format_of_types_is_refused, setup_databases),
        cmocka_unit_test_setup(a_replica_key_of_another_type_merges_no_rows, setup_databases),
        cmocka_unit_test_setup(a_float_key_applies_to_its_own_type, setup_databases),
        cmocka_unit_test_setup(two_doubles_do_not_update_one_real_key, setup_databases),
        cmocka_unit_test_setup(the_largest_float_updates_a_float_key, setup_databases),
        cmocka_unit_test_setup(the_generic_dialect_is_exact_or_refuses, setup_databases),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
