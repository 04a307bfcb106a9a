/* --create-tables makes tables that hold every value of their sources. */
#include "harness/sync.h"

#define CREATE APPLY "--create-tables "

typedef struct database {
    server_kind server;
    client_kind client;
} database;

static const database DATABASES[] = {{POSTGRES, LIBPQ}, {MARIADB, ODBC}, {SQLITE, ODBC}};

static void use_source(database source, const char *schema)
{
    use_new_database(source.server, source.client);
    run_sql("%s", schema);
    setenv("SOURCE_DB", getenv("DB"), 1);
    setenv("SOURCE_SQL", getenv("SQL"), 1);
    setenv("SOURCE_SCHEMA",
           source.server == MARIADB  ? get_database_name()
           : source.server == SQLITE ? "main"
                                     : "public",
           1);
}

static void change_source(const char *sql)
{
    setenv("STATEMENT", sql, 1);
    expect_ok("$SOURCE_SQL <<<\"$STATEMENT\" && "
              "$UNSANITIZED sync --db \"$SOURCE_DB\" --to q --schema \"$SOURCE_SCHEMA\"");
}

/* Applies the table "t" of the source to each database, and asserts that its rows are offered as
 * the corresponding element of @p expected_rows, without names and quotes. */
static void expect_copies(const char *const expected_rows[])
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        expect_ok("$UNSANITIZED sync --db \"$SOURCE_DB\" --to q --table t --resnapshot");
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        expect_ok(CREATE);
        expect_output(expected_rows[i],
                      "$UNSANITIZED offer --db \"$DB\" --table t --all --to q >/dev/null && "
                      "$UNSANITIZED receive q --limit 9 | sed -E 's/(^\\{|,)\"[a-z0-9_]+\":/|/g' | "
                      "tr -d '\"'");
    }
}

TEST(tables_hold_the_values_of_postgresql)
{
    use_source(
        DATABASES[0],
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN code AS varchar(3);"
        "CREATE TABLE t (id text PRIMARY KEY, n numeric, wide numeric(70, 2), price numeric(5, 2), "
        "f float8, m mood, ms mood[], c code, r int4range, v tsvector, b varbit, j jsonb, "
        "at timestamptz, day date, span interval, u uuid, bin bytea, yes boolean, "
        "twice numeric GENERATED ALWAYS AS (price * 2) STORED);"
        "INSERT INTO t VALUES ('A', 0.12345678901234567890123456789012345678901, 1e20, 1.25, 0.1, "
        "'ok', '{ok}', 'é😀', '[1,3)', 'a:1', '010', 'null', '2026-01-01 10:00:00.5+02', "
        "'2026-01-02', '1 mon', '00000000-0000-0000-0000-000000000001', '\\x00ff', true);"
        "INSERT INTO t (id, n, price, f, at, day) VALUES ('a', 'NaN', 'NaN', '-Infinity', "
        "'infinity', '0044-03-15 BC'), ('a ', NULL, NULL, 'NaN', '12026-01-01 00:00+00', NULL)");
    static const char rows[] =
        "|A|0.12345678901234567890123456789012345678901|100000000000000000000.00|1.25|0.1|ok|{ok}|"
        "é😀|[1,3)|'a':1|010|null|2026-01-01T08:00:00.5Z|2026-01-02|P1M|00000000-0000-0000-0000-"
        "000000000001|AP8=|true|2.50}\n"
        "|a|NaN|null|NaN|-Infinity|null|null|null|null|null|null|null|infinity|-0043-03-15|null|"
        "null|null|null|NaN}\n"
        "|a "
        "|null|null|null|NaN|null|null|null|null|null|null|null|+12026-01-01T00:00:00Z|null|null|"
        "null|null|null|null}";
    expect_copies((const char *const[]){rows, rows, rows});
}

static const char *format_mariadb_rows(const char *span, const char *zone, const char *one)
{
    return format_string(
        "|a|18446744073709551615|4294967295|7|18446744073709551615|2155|%s|2026-01-02|1970-01-"
        "02T00:00:00%s|1.000000000000000000000000000001|y|{a: 1, a: 2}|AP8=|8}\n"
        "|b|null|null|%s|null|null|null|0000-00-00|null|null|null|null|null|2}",
        span, zone, one);
}

TEST(tables_hold_the_values_of_mariadb)
{
    use_source(
        DATABASES[1],
        "CREATE TABLE t (id varchar(5) PRIMARY KEY, big bigint unsigned, medium int unsigned, "
        "flag tinyint(1), bits bit(64), y year, span time(3), day date, at timestamp NULL, "
        "d decimal(65, 30), e enum('x', 'y'), j json, bin binary(2), "
        "next int AS (flag + 1) VIRTUAL);"
        "INSERT INTO t VALUES ('a', 18446744073709551615, 4294967295, 7, 18446744073709551615, "
        "2155, '-838:59:59', '2026-01-02', FROM_UNIXTIME(86400), 1.000000000000000000000000000001, "
        "'y', '{\"a\": 1, \"a\": 2}', 0x00ff, DEFAULT);"
        "INSERT INTO t (id, flag, day) VALUES ('b', 1, '0000-00-00')");
    expect_copies((const char *const[]){format_mariadb_rows("PT-838H-59M-59S", "Z", "1"),
                                        format_mariadb_rows("-838:59:59", "", "true"),
                                        format_mariadb_rows("-838:59:59", "Z", "1")});
}

static const char *format_sqlite_rows(const char *large_number, const char *text_as_blob)
{
    return format_string(
        "|1|9223372036854775807|1.2345|longer|2026-01-02T03:04:05|true|AP8=|1.5|[1]|1e+300}\n"
        "|2|many|%s|7|soon|2|%s|a|[|Infinity}",
        large_number, text_as_blob);
}

TEST(tables_hold_the_values_of_sqlite)
{
    use_source(
        DATABASES[2],
        "CREATE TABLE t (id integer PRIMARY KEY, n integer, d decimal(5, 2), short varchar(2), "
        "at datetime, yes boolean, bin blob, untyped, j json, r real);"
        "INSERT INTO t VALUES (1, 9223372036854775807, 1.2345, 'longer', '2026-01-02 03:04:05', "
        "1, x'00ff', 1.5, '[1]', 1e300), (2, 'many', 1e40, 7, 'soon', 2, 'text', 'a', '[', "
        "9e999)");
    expect_copies((const char *const[]){
        format_sqlite_rows("10000000000000000000000000000000000000000", "dGV4dA=="),
        format_sqlite_rows("1e+40", "dGV4dA=="), format_sqlite_rows("1e+40", "text")});
}

TEST(a_created_table_generates_keys_if_its_source_does)
{
    static const char *const keys[] = {"serial", "bigint unsigned AUTO_INCREMENT", "integer"};
    for (size_t source = 0; source < QB_COUNT(DATABASES); source++) {
        use_source(
            DATABASES[source],
            format_string("CREATE TABLE t (id %s PRIMARY KEY, n int); INSERT INTO t VALUES (41, 1)",
                          keys[source]));
        for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
            expect_ok("$UNSANITIZED sync --db \"$SOURCE_DB\" --to q --table t --resnapshot");
            use_new_database(DATABASES[i].server, DATABASES[i].client);
            expect_ok("$UNSANITIZED take --apply --db \"$DB\" --from q --create-tables");
            expect_sql("42", "INSERT INTO t (n) VALUES (2); SELECT id FROM t WHERE n = 2");
        }
    }
}

TEST(columns_are_added_and_widened_and_never_dropped)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_source(
            DATABASES[0],
            "CREATE TABLE t (id smallserial PRIMARY KEY, name varchar(2), "
            "price numeric(3, 2), gone int NOT NULL); CREATE TABLE idle (id int PRIMARY KEY)");
        change_source("INSERT INTO t VALUES (1, 'ab', 1.25, 5)");
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        expect_ok(CREATE);
        change_source(
            "ALTER TABLE t ADD extra int, ALTER id TYPE bigint, ALTER name TYPE varchar(9), "
            "ALTER price TYPE numeric(9, 2), DROP gone; ALTER TABLE idle ADD note text;"
            "CREATE TABLE later (id int PRIMARY KEY);"
            "INSERT INTO t VALUES (5000000000, 'abcdefghi', 1234567.25, 3)");
        expect_ok(CREATE);
        expect_sql(
            "1|ab|1.25|-1|-1\n5000000000|abcdefghi|1234567.25|-1|3",
            "SELECT id, name, price, coalesce(gone, -1), coalesce(extra, -1) FROM t ORDER BY id");
        expect_sql("0|0", "SELECT count(note), (SELECT count(*) FROM later) FROM idle");
    }
}

TEST(a_column_that_is_added_while_a_sync_follows_gets_its_type)
{
    static const char *const modes[] = {"triggers", "wal"};
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        use_source((database){LOGICAL_POSTGRES, LIBPQ},
                   "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
        const pid_t sync = start_shell("exec " SYNC "t --follow --limit 2 --capture %s", modes[i]);
        wait_until("[ $($UNSANITIZED queue show q --json | jq .depth) = 1 ]");
        run_sql("ALTER TABLE t ADD price numeric(4, 1); INSERT INTO t VALUES (2, 1.5)");
        assert_int_equal(wait_for_exit(sync), 0);
        use_new_database(POSTGRES, LIBPQ);
        expect_ok(CREATE);
        expect_sql("numeric(4,1)", "SELECT format_type(atttypid, atttypmod) FROM pg_attribute "
                                   "WHERE attrelid = 't'::regclass AND attname = 'price'");
    }
}

TEST(a_column_with_a_reused_name_loses_its_old_values)
{
    static const char *const modes[] = {"triggers", "wal"};
    static const char *const statements[] = {"ALTER TABLE t RENAME a TO b",
                                             "ALTER TABLE t ADD a text"};
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        use_source((database){LOGICAL_POSTGRES, LIBPQ},
                   "CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, 'old')");
        expect_ok(SYNC "t --capture %s", modes[i]);
        use_new_database(SQLITE, ODBC);
        for (size_t k = 0; k < QB_COUNT(statements); k++) {
            expect_ok(CREATE);
            change_source(statements[k]);
        }
        expect_ok(CREATE);
        expect_sql("0|old", "SELECT count(a), max(b) FROM t");
    }
}

#define VERIFY "$UNSANITIZED verify --db \"$SOURCE_DB\" --replica \"$DB\" --table t --wait 0"

TEST(a_created_column_follows_a_type_that_it_would_not_store_exactly)
{
    for (size_t i = 0; i < 2; i++) {
        use_source(DATABASES[0], "CREATE TABLE t (id int PRIMARY KEY, c char(5), b bytea, "
                                 "j jsonb, a int[], e varchar(3))");
        change_source("INSERT INTO t VALUES (1, 'a', 'x', '1', '{1}', 'a')");
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        expect_ok(CREATE);
        change_source("ALTER TABLE t ALTER c TYPE varchar(5), ALTER b TYPE text USING 'x', "
                      "ALTER j TYPE json, ALTER a TYPE text[], ALTER e TYPE bytea USING '\\xff';"
                      "INSERT INTO t VALUES (2, 'a ', 'y', '[1,2]', '{01}', '\\xfe')");
        expect_ok(CREATE "&& " VERIFY);
        expect_sql("[a]|x|1|{1}\n[a ]|y|[1,2]|{01}",
                   "SELECT concat('[', c, ']'), b, j, a FROM t ORDER BY id");
    }
}

TEST(earlier_values_are_converted_to_the_text_of_an_apply)
{
    use_source(DATABASES[1], "CREATE TABLE t (id int PRIMARY KEY, day date, at datetime(3), "
                             "zoned timestamp(3) NULL)");
    change_source("INSERT INTO t VALUES (1, '0044-01-02', '2026-01-02 03:04:05.5', "
                  "'2026-01-02 03:04:05')");
    use_new_database(POSTGRES, LIBPQ);
    expect_ok(CREATE);
    change_source("INSERT INTO t VALUES (2, '0000-00-00', '0000-00-00', '0000-00-00')");
    expect_error(0, "could not hold a value, and is now text", CREATE);
    expect_ok(VERIFY);
}

TEST(a_conversion_that_would_reformat_earlier_values_is_left_to_the_user)
{
    use_source(DATABASES[0], "CREATE TABLE t (id int PRIMARY KEY, r real)");
    change_source("INSERT INTO t VALUES (1, 1.2345678)");
    use_new_database(MARIADB, ODBC);
    expect_ok(CREATE);
    change_source("INSERT INTO t VALUES (2, 'NaN')");
    expect_ok("! " CREATE "2>errors && sed -n 's/.*--resnapshot after: //p' errors | $SQL");
    expect_ok("$UNSANITIZED sync --db \"$SOURCE_DB\" --to q --table t --resnapshot && " CREATE);
    expect_sql("1.2345678\nNaN", "SELECT r FROM t ORDER BY id");
}

TEST(a_sqlite_blob_column_with_a_number_becomes_text)
{
    use_source(DATABASES[2], "CREATE TABLE t (id integer PRIMARY KEY, b blob)");
    change_source("INSERT INTO t VALUES (1, 5)");
    use_new_database(POSTGRES, LIBPQ);
    expect_ok(CREATE);
    expect_sql("5", "SELECT b FROM t");
}

TEST(a_column_that_the_user_made_keeps_its_type)
{
    for (size_t i = 0; i < 2; i++) {
        use_source(DATABASES[0], "CREATE TABLE t (id int PRIMARY KEY, name text)");
        change_source("INSERT INTO t VALUES (1, 'abc')");
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        run_sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(2))");
        expect_error(1, "is too long", CREATE);
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_wide_table_with_a_long_key_fits_mariadb)
{
    qb_buffer columns = {0};
    for (int i = 0; i < 60; i++)
        qb_buffer_printf(&columns, "short%d varchar(60), long%d varchar(1000), ", i, i);
    use_source(DATABASES[0], format_string("CREATE TABLE t (a text, b varchar(2000), n serial, %s"
                                           "PRIMARY KEY (a, b, n))",
                                           qb_buffer_get_text(&columns)));
    qb_buffer_free(&columns);
    change_source(
        "INSERT INTO t (a, b, long59) VALUES (repeat('😀', 378), 'b', repeat('😀', 1000))");
    use_new_database(MARIADB, ODBC);
    expect_ok(CREATE);
    expect_sql("378|1000", "SELECT char_length(a), char_length(long59) FROM t");
}

TEST(names_that_the_replica_cannot_have_are_reported_together)
{
    use_source(DATABASES[0],
               "CREATE TABLE t (id int PRIMARY KEY, a int, \"A\" int, \"b \" int, \"c`;?{d}\" int);"
               "CREATE TABLE \"T\" (id int PRIMARY KEY)");
    change_source("INSERT INTO t VALUES (1, 2, 3, 4, 5)");
    use_new_database(SQLITE, ODBC);
    expect_error(1, "would have the same replica table", CREATE);
    assert_contains(get_last_stderr(), "columns \"a\" and \"A\" would have the same name");
    expect_sql("", "SELECT name FROM sqlite_schema WHERE name NOT LIKE '%%qbridge%%'");
    use_new_database(POSTGRES, LIBPQ);
    expect_error(1, "exceeds PostgreSQL's 63 bytes", CREATE "--map a=$(printf 'x%%.0s' {1..64})");
    use_new_database(MARIADB, ODBC);
    expect_error(1, "ends in a space", CREATE "--map A=upper");
    expect_ok(CREATE "--map A=upper --map '\"b \"=b'");
    expect_sql("2|3|4|5", "SELECT a, `upper`, b, `c``;?{d}` FROM t");
}

TEST(a_dry_run_prints_statements_that_create_the_schema_and_the_table)
{
    use_source(DATABASES[0], "CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY);"
                             "INSERT INTO shop.t VALUES (1), (2)");
    expect_ok(SYNC "shop.t");
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY)");
    expect_ok(CREATE "--dry-run --batch 1 --json >output");
    expect_sql("", "SELECT to_regnamespace('shop')");
    expect_ok("jq -r '.sql // empty' output | $SQL");
    expect_output("moved 2 changes", APPLY);
    expect_sql("2|0", "SELECT count(*), (SELECT count(*) FROM public.t) FROM shop.t");
}

TEST(a_dropped_table_is_created_only_for_a_truncation)
{
    use_source(DATABASES[0], "CREATE TABLE t (id int PRIMARY KEY)");
    change_source("INSERT INTO t VALUES (1)");
    use_new_database(SQLITE, ODBC);
    expect_ok(CREATE "--table copy");
    run_sql("DROP TABLE copy");
    change_source("INSERT INTO t VALUES (2)");
    expect_error(1, "has been dropped or renamed", CREATE "--table copy");
    expect_ok("$UNSANITIZED sync --db \"$SOURCE_DB\" --to q --table t --resnapshot && " CREATE
              "--table copy");
    expect_sql("1\n2", "SELECT id FROM copy ORDER BY id");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(tables_hold_the_values_of_postgresql, setup_node),
        cmocka_unit_test_setup(tables_hold_the_values_of_mariadb, setup_node),
        cmocka_unit_test_setup(tables_hold_the_values_of_sqlite, setup_node),
        cmocka_unit_test_setup(a_created_table_generates_keys_if_its_source_does, setup_node),
        cmocka_unit_test_setup(columns_are_added_and_widened_and_never_dropped, setup_node),
        cmocka_unit_test_setup(a_column_that_is_added_while_a_sync_follows_gets_its_type,
                               setup_node),
        cmocka_unit_test_setup(a_column_with_a_reused_name_loses_its_old_values, setup_node),
        cmocka_unit_test_setup(a_created_column_follows_a_type_that_it_would_not_store_exactly,
                               setup_node),
        cmocka_unit_test_setup(earlier_values_are_converted_to_the_text_of_an_apply, setup_node),
        cmocka_unit_test_setup(a_conversion_that_would_reformat_earlier_values_is_left_to_the_user,
                               setup_node),
        cmocka_unit_test_setup(a_sqlite_blob_column_with_a_number_becomes_text, setup_node),
        cmocka_unit_test_setup(a_column_that_the_user_made_keeps_its_type, setup_node),
        cmocka_unit_test_setup(a_wide_table_with_a_long_key_fits_mariadb, setup_node),
        cmocka_unit_test_setup(names_that_the_replica_cannot_have_are_reported_together,
                               setup_node),
        cmocka_unit_test_setup(a_dry_run_prints_statements_that_create_the_schema_and_the_table,
                               setup_node),
        cmocka_unit_test_setup(a_dropped_table_is_created_only_for_a_truncation, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
