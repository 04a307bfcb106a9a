/* Rows with bytes that have no UTF-8 form, and characters that a database's encoding lacks. */
#include "harness/database.h"

#define OFFER "qbridge offer --db \"$DB\" --table t --all --to q "
#define SYNC "qbridge sync --db \"$DB\" --table t --to q "
#define TABLE "CREATE TABLE t (k varchar(20) PRIMARY KEY, note text, n integer)"

typedef struct encoding_case {
    server_kind server;
    client_kind client;
    const char *encoding;
    const char *invalid[2]; /* SQL for two characters that have no UTF-8 form. */
    const char *first_byte; /* `invalid[0]` as printed in an error message. */
} encoding_case;

static const encoding_case CASES[] = {
    {POSTGRES, LIBPQ, "WIN1252", {"E'\\x81'", "E'\\x9d'"}, "<0x81>"},
    {POSTGRES, ODBC, "WIN1252", {"E'\\x81'", "E'\\x9d'"}, "<0x81>"},
    {POSTGRES, LIBPQ, "SQL_ASCII", {"E'\\x81'", "E'\\xff'"}, "<0x81>"},
    {POSTGRES, ODBC, "SQL_ASCII", {"E'\\x81'", "E'\\xff'"}, "<0x81>"},
    {POSTGRES, LIBPQ, "EUC_JP", {"E'\\xa9\\xa1'", "E'\\x8f\\xa1\\xa1'"}, "<0xa9><0xa1>"},
    {SQLITE, ODBC, nullptr, {"CAST(x'81' AS text)", "CAST(x'ff00' AS text)"}, "<0x81>"}};

static void create_database(const encoding_case *test_case)
{
    use_new_database(test_case->server, test_case->client);
    expect_ok("$UNSANITIZED queue purge q && $UNSANITIZED queue purge dead-xact");
    if (!test_case->encoding)
        return;
    const char *name = get_database_name();
    run_sql(
        "\\connect postgres\nDROP DATABASE %s; CREATE DATABASE %s TEMPLATE template0 ENCODING '%s' "
        "LOCALE 'C'",
        name, name, test_case->encoding);
}

/* Inserts the rows k100 to k139, of which n = 105, 110, 119 and 120 are invalid. */
static void insert_rows(const encoding_case *test_case)
{
    run_sql("WITH RECURSIVE s(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM s WHERE n < 139) "
            "INSERT INTO t SELECT 'k' || n, CASE WHEN n <> 101 THEN 'a \"b\"' END, n FROM s;"
            "UPDATE t SET note = 'x' || %s WHERE n = 105; UPDATE t SET note = %s WHERE n = 110;"
            "UPDATE t SET k = k || %s WHERE n IN (119, 120)",
            test_case->invalid[0], test_case->invalid[1], test_case->invalid[0]);
}

TEST(an_offer_leaves_and_reports_invalid_rows_and_moves_the_others)
{
    for (size_t i = 0; i < QB_COUNT(CASES); i++) {
        static const char *const options[] = {"--batch 10", "", "--order-by n --batch 7"};
        const size_t option_count = i == 0 || is_long_run() ? QB_COUNT(options) : 1;
        create_database(&CASES[i]);
        run_sql(TABLE "%s", CASES[i].server == SQLITE ? " WITHOUT ROWID" : "");
        for (size_t option = 0; option < option_count; option++) {
            insert_rows(&CASES[i]);
            expect_output("36 4",
                          OFFER "%s --dry-run --json | jq -r '\"\\(.would_move) "
                                "\\(.would_reject)\"'; [ ${PIPESTATUS[0]} = 5 ]",
                          options[option]);
            expect_error(5, CASES[i].first_byte, OFFER "%s", options[option]);
            assert_contains(get_last_stderr(), format_string("k119%s", CASES[i].first_byte));
            expect_sql("105\n110\n119\n120", "SELECT n FROM t ORDER BY n; DELETE FROM t");
            expect_output("[36,[null,\"a \\\"b\\\"\"]]",
                          "qbridge receive q --all | jq -sc '[length, (map(.note) | unique)]'");
        }
    }
}

TEST(invalid_text_is_found_in_any_type_and_in_overlapping_batches)
{
    for (size_t i = 0; i < 4; i++) {
        create_database(&CASES[i]);
        run_sql(
            "CREATE TYPE pair AS (a text, b text); CREATE TABLE t (k char(6), id integer, j json, "
            "list text[], p pair, yes boolean, PRIMARY KEY (k, id));"
            "INSERT INTO t SELECT 'k', n, '{}', '{a}', '(,)', true FROM "
            "generate_series(1, 4000) n;"
            "UPDATE t SET j = CAST('\"' || %s || '\"' AS json) WHERE id = 1700;"
            "UPDATE t SET list = ARRAY[%s] WHERE id = 2500; UPDATE t SET p.a = %s WHERE id = 3100;"
            "UPDATE t SET k = 'k' || %s WHERE id > 3400",
            CASES[i].invalid[0], CASES[i].invalid[1], CASES[i].invalid[0], CASES[i].invalid[1]);
        run_sql("INSERT INTO t SELECT 'z', id, j, list, p, yes FROM t WHERE id = 1");
        expect_error(5, "column \"j\"", OFFER "--batch 500");
        expect_sql("603", "SELECT count(*) FROM t");
        expect_output("3398 [\"k     \",{},\"{a}\",\"(,)\",true]",
                      "qbridge receive q --all | jq -sr '\"\\(length) \\(.[-2] | [.k, .j, "
                      ".list, .p, .yes] | tojson)\"'");
    }
}

TEST(mariadb_does_not_offer_a_question_mark_for_an_undefined_byte)
{
    create_database(&(encoding_case){MARIADB, ODBC, .encoding = nullptr});
    run_sql("CREATE TABLE t (k varchar(9) CHARSET ascii PRIMARY KEY, note text CHARSET cp1250);"
            "INSERT INTO t VALUES ('a', x'6181'), ('b?', '\u00e9?'), (x'6281', 'b'), ('c', NULL)");
    expect_error(5, "column \"note\" holds text that is not UTF-8: <0x6181>", OFFER);
    assert_contains(get_last_stderr(), "column \"k\" holds text that is not UTF-8: <0x6281>");
    expect_output("{\"k\":\"b?\",\"note\":\"\u00e9?\"}\n{\"k\":\"c\",\"note\":null}",
                  "qbridge receive q --all");
    expect_error(1, "keys have no UTF-8 form", OFFER "--batch 1");
    expect_sql("61\n6281", "SELECT hex(k) FROM t ORDER BY 1");
}

static void expect_replica(const char *expected)
{
    expect_ok("qbridge take --apply --from q --db sqlite:replica.db");
    expect_output(expected, "sqlite3 replica.db 'SELECT k, note FROM t ORDER BY k'");
}

TEST(a_sync_dead_letters_invalid_rows_and_a_correction_reaches_the_replica)
{
    for (size_t i = 0; i < QB_COUNT(CASES); i++) {
        const char *invalid = CASES[i].invalid[0];
        create_database(&CASES[i]);
        expect_ok("rm -f replica.db; sqlite3 replica.db '" TABLE "'");
        run_sql(TABLE "; INSERT INTO t VALUES ('a', %s, 1), ('b' || %s, 'b', 2), ('c', 'c', 3), "
                      "('d', 'd', 4), ('e', 'e', 5), ('f', 'f', 6)",
                invalid, invalid);
        expect_error(5, "table \"t\": key {\"k\":\"a\"}: column \"note\"", SYNC);
        assert_contains(get_last_stderr(), CASES[i].first_byte);
        assert_int_equal(get_queue_depth("dead-xact"), 2);
        expect_replica("c|c\nd|d\ne|e\nf|f");

        run_sql("UPDATE t SET note = %s WHERE n IN (3, 6); UPDATE t SET k = k || %s WHERE n = 4;"
                "UPDATE t SET k = 'e2', note = %s WHERE n = 5; INSERT INTO t VALUES ('g', 'g', 7)",
                invalid, CASES[i].invalid[1], invalid);
        expect_exit(5, SYNC);
        assert_int_equal(get_queue_depth("dead-xact"), 6);
        expect_replica("c|c\nf|f\ng|g");

        run_sql("UPDATE t SET note = 'new' WHERE n IN (1, 3, 5); UPDATE t SET k = 'b' WHERE n = 2;"
                "UPDATE t SET k = 'd2' WHERE n = 4; DELETE FROM t WHERE n = 6");
        expect_output("moved 6 changes", SYNC);
        expect_exit(5, "qbridge queue requeue dead-xact");
        expect_replica(run_sql("SELECT k, note FROM t ORDER BY k"));
        expect_output("moved 0 changes", SYNC "--remove");
    }
}

TEST(a_nul_in_a_utf16_database_keeps_its_text)
{
    static const char *const encodings[] = {"UTF-16le", "UTF-16be"};
    for (size_t i = 0; i < QB_COUNT(encodings); i++) {
        use_new_database(SQLITE, ODBC);
        run_sql("PRAGMA encoding = '%s'; CREATE TABLE t (id text PRIMARY KEY);"
                "INSERT INTO t VALUES ('a' || char(0, 233, 128512))",
                encodings[i]);
        expect_ok("qbridge offer --db \"$DB\" --table t --all --to q");
        expect_output("[97,0,233,128512]", "$UNSANITIZED peek q | jq -c '.id | explode'");
        expect_sql("0", "SELECT count(*) FROM t");
        expect_ok("qbridge take --db \"$DB\" --table t --from q");
        expect_sql("1", "SELECT id = 'a' || char(0, 233, 128512) FROM t");
    }
}

TEST(a_character_that_the_encoding_lacks_is_a_dead_letter)
{
    static const encoding_case sinks[] = {{POSTGRES, LIBPQ, .encoding = "WIN1252"},
                                          {POSTGRES, ODBC, .encoding = "WIN1252"},
                                          {MARIADB, ODBC, .encoding = nullptr}};
    for (size_t i = 0; i < QB_COUNT(sinks); i++) {
        create_database(&sinks[i]);
        run_sql("CREATE TABLE t (k varchar(9) PRIMARY KEY, note text)%s",
                sinks[i].server == MARIADB ? " CHARSET latin1" : "");
        expect_ok("{ seq 50 | sed 's/.*/{\"k\":\"&\",\"note\":\"\u20ac\"}/; 20s/\u20ac/\u4e2d/';"
                  " echo '{\"k\":\"\u4e2d\"}'; } | qbridge send q --lines");
        expect_exit(5, "qbridge take --from q --db \"$DB\" --table t --on-conflict update");
        expect_sql("49", "SELECT count(*) FROM t WHERE ascii(note) = 128");
        assert_int_equal(get_queue_depth("dead-xact"), 2);
    }
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_offer_leaves_and_reports_invalid_rows_and_moves_the_others),
        CASE(invalid_text_is_found_in_any_type_and_in_overlapping_batches),
        CASE(mariadb_does_not_offer_a_question_mark_for_an_undefined_byte),
        CASE(a_sync_dead_letters_invalid_rows_and_a_correction_reaches_the_replica),
        CASE(a_nul_in_a_utf16_database_keeps_its_text),
        CASE(a_character_that_the_encoding_lacks_is_a_dead_letter),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
