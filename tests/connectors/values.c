/* A value produces the same message from every connector, and is unchanged by a round trip. */

#include "connectors/suite.h"

/* SQL syntax that differs between the databases. */
typedef struct dialect_syntax {
    const char *decimal, *real, *zoned, *binary, *text;
    const char *null_safe_equals; /* An equality operator that treats two NULLs as equal. */
    const char *hex_open, *hex_close;

    const char *big_text; /* 3,000,000 characters that depend on n. */
} dialect_syntax;

static const dialect_syntax *get_dialect_syntax(void)
{
    /* clang-format off */
    static const dialect_syntax postgres = {"numeric", "double precision", "timestamptz", "bytea", "text",
        "IS NOT DISTINCT FROM", "'\\x", "'", "repeat(md5(n::text), 93750)"};
    static const dialect_syntax mariadb = {"decimal(65, 2)", "double", "timestamp(6) NULL", "longblob",
        "longtext COLLATE utf8mb4_bin", "<=>", "x'", "'", "repeat(sha2(n, 256), 46875)"};
    /* A type with "TEXT" in its name keeps a number's digits. */
    static const dialect_syntax sqlite = {"decimal_text", "double", "timestamptz", "blob", "text",
        "IS", "x'", "'", "replace(hex(zeroblob(500000)), '0', printf('%03d', n))"};
    /* clang-format on */
    return suite.server == MARIADB ? &mariadb : suite.server == SQLITE ? &sqlite : &postgres;
}

static void create_table_pair(const char *columns)
{
    run_sql(
        "CREATE TABLE a (id integer PRIMARY KEY, %s); CREATE TABLE b (id integer PRIMARY KEY, %s)",
        columns, columns);
}

/* Copies table a to table b through each code path that the batch size selects, and as XML, and
 * compares @p columns. */
static void expect_round_trip(const char *const *columns, const char *expected_bodies)
{
    const char *join_condition = "a.id = b.id";
    for (; *columns; columns++)
        join_condition = format_string("%s AND a.%s %s b.%s", join_condition, *columns,
                                       get_dialect_syntax()->null_safe_equals, *columns);
    const char *row_count = run_sql("SELECT count(*) FROM a");
    run_sql("ALTER TABLE a ADD sent integer DEFAULT 0; ALTER TABLE b ADD sent integer DEFAULT 0");
    for (int variant = 0; variant < 3; variant++) {
        const int batch = variant == 0 ? 1 : 1000;
        const bool xml = variant == 2;
        run_sql("DELETE FROM b; UPDATE a SET sent = 0");
        expect_ok(
            "TZ=Asia/Kathmandu PGTZ=Asia/Kathmandu PGDATESTYLE='SQL, DMY' qbridge offer $COMMIT"
            " --db \"$DB\" --table a --where 'sent = 0' --set 'sent = 1' --to q --batch %d "
            "--format %s",
            batch, xml ? "xml" : "json");
        if (expected_bodies && !xml)
            expect_output(expected_bodies, "qbridge peek q --limit 4 | sed 's/,\"sent\":0//'");
        expect_ok("TZ=America/St_Johns PGTZ=America/St_Johns qbridge take $COMMIT --db \"$DB\""
                  " --table b --from q --batch %d",
                  batch);
        expect_sql(row_count, "SELECT count(*) FROM a, b WHERE %s", join_condition);
    }
}

/* Duplicates the rows of table a until there are enough for the bulk path. */
static void duplicate_rows(const char *columns)
{
    for (int offset = 100; offset <= 800; offset *= 2)
        run_sql("INSERT INTO a SELECT id + %d, %s FROM a", offset, columns);
}

TEST(numbers_and_times_keep_every_digit)
{
    const dialect_syntax *syntax = get_dialect_syntax();
    create_table_pair(format_string("d %s, r %s, i bigint, t %s, flag boolean, day date",
                                    syntax->decimal, syntax->real, syntax->zoned));
    run_sql(
        "INSERT INTO a VALUES (1, '12345678901234567890123456789012345678901234567890.12',"
        " 0.30000000000000004, 9223372036854775807, '2027-03-04 23:59:58.123456', true, "
        "'2027-03-04'),"
        " (2, '1.10', -1.5e-300, -9223372036854775807, '1970-01-02 00:00:00', false, '1000-01-01'),"
        " (3, NULL, NULL, NULL, NULL, NULL, NULL), (4, '-0.01', 16777217, 0, NULL, NULL, NULL)");
    if (suite.server == POSTGRES ||
        suite.server == DEFAULT_CONFIG_POSTGRES) /* The others have no NaN. */
        run_sql("INSERT INTO a (id, d, r) VALUES (5, 'NaN', 'NaN'), (6, '-Infinity', 'Infinity')");
    duplicate_rows("d, r, i, t, flag, day");
    expect_round_trip(
        (const char *const[]){"d", "r", "i", "t", "flag", "day", nullptr},
        "{\"id\":1,\"d\":12345678901234567890123456789012345678901234567890.12,"
        "\"r\":0.30000000000000004,\"i\":9223372036854775807,\"t\":\"2027-03-04T23:59:58.123456Z\","
        "\"flag\":true,\"day\":\"2027-03-04\"}\n"
        "{\"id\":2,\"d\":1.10,\"r\":-1.5e-300,\"i\":-9223372036854775807,"
        "\"t\":\"1970-01-02T00:00:00Z\",\"flag\":false,\"day\":\"1000-01-01\"}\n"
        "{\"id\":3,\"d\":null,\"r\":null,\"i\":null,\"t\":null,\"flag\":null,\"day\":null}\n"
        "{\"id\":4,\"d\":-0.01,\"r\":16777217,\"i\":0,\"t\":null,\"flag\":null,\"day\":null}");
}

TEST(rows_that_share_a_timestamp_are_each_sent_once_across_a_kill)
{
    const char *offer = OFFER " $COMMIT --order-by at --batch 100";
    fill_source(1000);
    run_sql("ALTER TABLE src ADD at %s; UPDATE src SET at = '2027-03-04 23:59:58.123456'",
            get_dialect_syntax()->zoned);
    expect_exit(KILLED, "FAULT_AT=decided:3 qbridge-faulty %s", offer);
    expect_ok("qbridge %s", offer);
    assert_int_equal(get_queue_depth("q"), 1000);
    expect_all_resolved();
    expect_each_once(1000, false);
}

TEST(an_absent_key_takes_the_default)
{
    run_sql("CREATE TABLE defaults (a integer DEFAULT 7, b varchar(10) DEFAULT 'seven')");
    expect_ok("qbridge send q --lines <<<$'{\"a\":1}\\n{\"B\":\"x\"}\\n{}\\n{\"a\":2,\"b\":null}'");
    expect_ok("qbridge take $COMMIT --db \"$DB\" --table defaults --from q");
    expect_sql("1|seven\n2|-\n7|seven\n7|x",
               "SELECT a, coalesce(b, '-') FROM defaults ORDER BY a, b");
}

TEST(null_empty_values_and_the_text_null_stay_distinct)
{
    const dialect_syntax *syntax = get_dialect_syntax();
    create_table_pair(format_string("t varchar(20) DEFAULT 'default', b %s DEFAULT (%s01%s)",
                                    syntax->binary, syntax->hex_open, syntax->hex_close));
    run_sql("INSERT INTO a VALUES (1, NULL, NULL), (2, '', %s%s), (3, 'NULL', %s4e554c4c%s),"
            " (4, 'null', %s00%s)",
            syntax->hex_open, syntax->hex_close, syntax->hex_open, syntax->hex_close,
            syntax->hex_open, syntax->hex_close);
    duplicate_rows("t, b");
    expect_round_trip((const char *const[]){"t", "b", nullptr},
                      "{\"id\":1,\"t\":null,\"b\":null}\n{\"id\":2,\"t\":\"\",\"b\":\"\"}\n"
                      "{\"id\":3,\"t\":\"NULL\",\"b\":\"TlVMTA==\"}\n"
                      "{\"id\":4,\"t\":\"null\",\"b\":\"AA==\"}");
}

TEST(every_byte_and_long_text_survive_a_round_trip)
{
    static const int boundary_lengths[] = {255, 4096, 8190, 65536};
    const dialect_syntax *syntax = get_dialect_syntax();
    qb_buffer rows = {0};
    create_table_pair(
        format_string("t %s, b %s, edge %s", syntax->text, syntax->binary, syntax->text));
    for (int id = 0; id < 40; id++) {
        const int size = boundary_lengths[id / 10] - 6 + id % 10;
        qb_buffer_printf(&rows, "INSERT INTO a VALUES (%d, '%*s\U0001F600\u00e9\"\\N''\t\n?;', %s",
                         id, size, "x", syntax->hex_open);
        for (int i = 0; i < size + 2; i++)
            qb_buffer_printf(&rows, "%02x", (unsigned)(i + id) % 256);
        /* Column "edge" crosses each boundary length in bytes, in UTF-16 units and in
         * characters. */
        qb_buffer_printf(&rows, "%s, '%*s\U0001F600');\n", syntax->hex_close, size, "x");
    }
    const char *inserts = format_string("%s", qb_buffer_get_text(&rows));
    qb_buffer_free(&rows);
    run_sql("%s SELECT 1", inserts);
    expect_round_trip((const char *const[]){"t", "b", "edge", nullptr}, nullptr);
}

TEST(a_value_that_would_be_truncated_or_rounded_is_dead_lettered)
{
    run_sql("CREATE TABLE exact (id integer, t varchar(3), d decimal(5, 2), day date)");
    expect_ok("qbridge send q --lines <<'END'\n"
              "{\"id\":1.0,\"t\":\"\U0001F600\U0001F600\U0001F600\",\"d\":1.230,\"day\":\"2027-01-"
              "02T00:00:00\"}\n"
              "{\"id\":1.5}\n{\"t\":\"abcd\"}\n{\"t\":\"abc "
              "\"}\n{\"d\":1.23000000000000000009}\n{\"d\":\"x\"}\n"
              "{\"day\":\"now\"}\n{\"day\":\"2027-01-02T03:00:00\"}\n{\"id\":1,\"id\":2}\n"
              "{\"t\":\"\\ud800\"}\n[1]\nEND");
    expect_exit(5, "qbridge take $COMMIT --db \"$DB\" --table exact --from q");
    assert_string_equal(get_last_stdout(), "moved 1 message, 10 dead-lettered");
    expect_sql("1|\U0001F600\U0001F600\U0001F600|1.23|2027-01-02", "SELECT * FROM exact");
}

static void expect_within_64_mib(const char *job)
{
    expect_ok("/usr/bin/time -o memory -f %%M $UNSANITIZED %s $COMMIT --db \"$DB\"", job);
    assert_string_equal(get_last_stderr(), "");
    assert_in_range(strtol(capture_output("cat memory"), nullptr, 10), 1, 64 * 1024);
}

/* 1,000,000 small and 200 large rows. Outside a long run there are fewer, which would still exceed
 * 64 MiB if all were buffered. */
TEST(a_row_far_over_the_size_limit_is_left_without_being_read)
{
    const dialect_syntax *syntax = get_dialect_syntax();
    create_table_pair(format_string("note %s", syntax->text));
    run_sql("INSERT INTO a VALUES (1, 'first'), (2, %s), (3, 'last')",
            suite.server == SQLITE ? "hex(zeroblob(7000000))" : "repeat('x', 14000000)");
    expect_ok("$UNSANITIZED queue create small --max-message-bytes 1M");
    expect_error(5, "far over the limit of 1048576 bytes",
                 "qbridge-limited offer --db \"$DB\" --table a --all --to small");
    assert_in_range(strtol(capture_output("tail -n 1 peak"), nullptr, 10), 0,
                    suite.server == SQLITE ? 50000 : 28000);
    expect_sql("2|14000000", "SELECT id, length(note) FROM a");
}

TEST(many_small_rows_and_then_large_ones_fit_in_64_mib)
{
    const dialect_syntax *syntax = get_dialect_syntax();
    const int small_row_count = is_long_run() ? 1000000 : 100000;
    const int large_row_count = is_long_run() ? 200 : 30;
    const char *columns = format_string("price decimal(12, 2), note %s", syntax->text);
    create_table_pair(columns);
    fill_source(1000);
    run_sql(
        "CREATE TABLE big (id integer PRIMARY KEY, %s);"
        "INSERT INTO a SELECT n, n %% 1000, CAST(n AS char(7)) FROM (SELECT 1000 * (x.id - 1) + "
        "y.id"
        " AS n FROM src x, src y WHERE x.id <= %d) many ORDER BY 1;"
        "INSERT INTO a SELECT n + 1000000, 0, %s FROM (SELECT id AS n FROM src WHERE id <= %d) few;"
        "INSERT INTO big SELECT * FROM a",
        columns, small_row_count / 1000, syntax->big_text, large_row_count);
    expect_within_64_mib("offer --table big --all --to q");
    assert_int_equal(get_queue_depth("q"), small_row_count + large_row_count);
    expect_within_64_mib("take --table b --from q");
    expect_sql(format_string("%d|0", small_row_count + large_row_count),
               "SELECT count(*), (SELECT count(*) FROM big) FROM a, b"
               " WHERE a.id = b.id AND a.price = b.price AND a.note = b.note");
    expect_output("", "find node -size +1M ! -name qbridge.reserve");
    expect_all_resolved();
    run_sql("DROP TABLE a; DROP TABLE b; DROP TABLE big");
}

int run_value_tests(void)
{
    const struct CMUnitTest tests[] = {
        SUITE_TEST(null_empty_values_and_the_text_null_stay_distinct),
        SUITE_TEST(every_byte_and_long_text_survive_a_round_trip),
    };
    /* The generic dialect has only the column metadata that the driver reports. */
    const struct CMUnitTest types[] = {
        SUITE_TEST(numbers_and_times_keep_every_digit),
        SUITE_TEST(an_absent_key_takes_the_default),
        SUITE_TEST(a_value_that_would_be_truncated_or_rounded_is_dead_lettered),
    };
    const struct CMUnitTest sizes[] = {
        SUITE_TEST(rows_that_share_a_timestamp_are_each_sent_once_across_a_kill),
        SUITE_TEST(a_row_far_over_the_size_limit_is_left_without_being_read),
        SUITE_TEST(many_small_rows_and_then_large_ones_fit_in_64_mib),
    };
    return cmocka_run_group_tests_name("values", tests, nullptr, nullptr) +
           (suite.client == GENERIC_ODBC
                ? 0
                : cmocka_run_group_tests_name("types", types, nullptr, nullptr)) +
           (suite.is_primary && suite.client != GENERIC_ODBC
                ? cmocka_run_group_tests_name("sizes", sizes, nullptr, nullptr)
                : 0);
}
