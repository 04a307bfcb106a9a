/* offer --body and --headers, and take --body. */
#include "harness/database.h"

#define OFFER "qbridge offer --db \"$DB\" --table outbox --all --to q "
#define TAKE "qbridge take --db \"$DB\" --from q --table inbox "
#define PROPERTIES "--subject '{kind}' --group '{owner}' --headers extra "
#define PEEK(filter) "qbridge peek q --json | jq -c '" filter "'"

TEST(columns_become_the_body_and_the_properties)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, owner int, "
            "kind text, \"Pay load\" json, extra jsonb, tenant uuid);"
            "INSERT INTO outbox (owner, kind, \"Pay load\", extra, tenant) VALUES"
            " (7, 'a.b', E' {\"n\":\\n1.10}', '{\"s\":\"x\\\"\",\"n\":[1],\"z\":null}', NULL),"
            " (8, 'c', 'null', 'null', '00000000-0000-0000-0000-000000000001'),"
            " (9, 'd', NULL, NULL, NULL); CREATE TABLE original AS SELECT * FROM outbox;"
            "CREATE TABLE inbox (id uuid PRIMARY KEY, owner int, kind text, payload json, "
            "tenant uuid, extra jsonb, sent timestamptz NOT NULL)");
    expect_error(1, "would lose column \"tenant\"", OFFER PROPERTIES "--body '\"Pay load\"'");
    assert_contains(get_last_stderr(), "add --header 'tenant={tenant}', or");
    expect_ok(OFFER PROPERTIES "--body '\"Pay load\"' --header 'tenant={tenant}'");
    expect_output("[\"a.b\",\"7\",\"application/json\",\" {\\\"n\\\":\\n1.10}\","
                  "{\"n\":\"[1]\",\"s\":\"x\\\"\"}]",
                  PEEK("[.subject, .group, .content_type, .body, .headers]") " | head -n 1");
    expect_ok(TAKE "--body payload --map @id=id --map @group=owner --map @subject=kind "
                   "--map @headers.tenant=tenant --map @headers=extra --map @sent_at=sent");
    expect_sql("3", "SELECT count(*) FROM inbox i JOIN original o USING (owner, kind) "
                    "WHERE (payload::text, i.tenant) IS NOT DISTINCT FROM (\"Pay load\"::text, "
                    "o.tenant) AND now() - sent < '1 hour'");
    expect_sql("{\"n\": \"[1]\", \"s\": \"x\\\"\"}\n{}",
               "SELECT extra FROM inbox WHERE owner <> 8 ORDER BY owner");
}

TEST(bytes_and_text_round_trip_on_each_database)
{
    static const struct {
        server_kind kind;
        client_kind client;
        const char *key, *binary_type, *bytes;
    } cases[] = {{POSTGRES, ODBC, "serial PRIMARY KEY", "bytea", "'\\x00ff0a'"},
                 {MARIADB, ODBC, "int AUTO_INCREMENT PRIMARY KEY", "longblob", "x'00ff0a'"},
                 {SQLITE, ODBC, "integer PRIMARY KEY", "blob", "x'00ff0a'"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_new_database(cases[i].kind, cases[i].client);
        run_sql("CREATE TABLE outbox (id %s, payload %s, note text);"
                "CREATE TABLE inbox (payload %s, note text);"
                "INSERT INTO outbox (payload, note) VALUES (%s, '\u00e9 {x}'), (NULL, '')",
                cases[i].key, cases[i].binary_type, cases[i].binary_type, cases[i].bytes);
        expect_ok(OFFER "--body payload --header 'note={note}' --subject '{id}'");
        expect_error(5, "its bytes are not UTF-8", TAKE "--body note --dry-run");
        expect_ok(TAKE "--body payload --map @headers.note=note");
        expect_sql("\u00e9 {x}", "SELECT note FROM inbox WHERE payload = %s", cases[i].bytes);
        expect_sql("1", "SELECT count(*) FROM inbox WHERE payload IS NULL AND note = ''");
    }
}

TEST(a_row_with_bad_headers_stays_in_its_table)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE outbox (id integer PRIMARY KEY, payload text, extra text);"
            "INSERT INTO outbox (payload, extra) VALUES ('a', '[1]'), ('b', '{\"qbridge-to\":1}'),"
            " ('c', '{\"x\":1,\"x\":2}'), ('d', '{\"x\":\"\\u0000\"}'), ('e', '{\"x\":1}'), "
            "('f', '{')");
    expect_error(5, "is not a JSON object of headers",
                 OFFER "--body payload --headers extra --content-type text/plain --subject '{id}'");
    assert_contains(get_last_stderr(), "\"qbridge-to\" is reserved");
    expect_sql("abcdf", "SELECT group_concat(payload, '') FROM outbox");
    expect_output("[\"e\",\"text/plain\"]", PEEK("[.body, .content_type]"));
}

TEST(a_key_that_is_data_and_wrong_options_are_refused)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE outbox (id text PRIMARY KEY, payload text);"
            "INSERT INTO outbox VALUES ('k', 'a')");
    expect_error(1, "would lose column \"id\"", OFFER "--body payload");
    expect_error(1, "\"nothing\"", OFFER "--body payload --headers nothing");
    expect_error(2, "expected one", OFFER "--body id,payload");
    expect_error(2, "is reserved", OFFER "--body payload --header 'null-body={id}'");
    expect_error(2, "needs an offer with --body", OFFER "--content-type text/plain");
    expect_ok(OFFER "--columns payload --subject '{id}'");
    expect_output("[\"k\",\"{\\\"payload\\\":\\\"a\\\"}\"]", PEEK("[.subject, .body]"));
}

TEST(a_column_outside_the_body_is_exact_or_its_row_stays)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE outbox (id integer PRIMARY KEY, payload text, owner text, trace blob);"
            "CREATE TABLE inbox (payload text, trace blob);"
            "INSERT INTO outbox VALUES (1, 'a', printf('%%.1100c', 'x'), NULL),"
            " (2, 'b', 'y', x'deadbeef')");
    expect_error(1, "would lose column \"id\"",
                 OFFER "--body payload --group '{owner}' --header 'Trace={trace}'");
    expect_error(5, "the group is the only copy",
                 OFFER
                 "--body payload --group '{owner}' --header 'Trace={trace}' --subject '{id}'");
    expect_error(1, "header \"Trace\" would be discarded",
                 TAKE "--body payload --map @headers.trance=trace");
    expect_ok(TAKE "--body payload --map '?@headers.trance=trace' --dry-run");
    expect_ok(TAKE "--body payload --map @headers.trace=trace");
    expect_sql("b|DEADBEEF", "SELECT payload, hex(trace) FROM inbox");
    expect_error(2, "\"run-id\" is reserved", OFFER "--header 'run-id={id}'");
    expect_ok(OFFER "--group '{owner}'");
}

TEST(a_template_counts_only_for_values_that_it_determines)
{
    static const char *const options[] = {"--subject '{a}-{b}'", "--group '{a}-{b}'",
                                          "--header 'h={a}-{b}'"};
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE outbox (payload text, a text, b text)");
    expect_error(1, "two columns with no text", OFFER "--body payload --subject '{a}{b}'");
    for (size_t i = 0; i < QB_COUNT(options); i++) {
        run_sql("INSERT INTO outbox VALUES ('1', 'x', 'y'), ('2', 'x-y', 'z'), ('3', 'x', 'y-z'),"
                " ('4', NULL, 'y'), ('5', '', 'z'), ('6', x'00', 'y')");
        expect_error(5, "contains their separator", OFFER "--body payload %s", options[i]);
        expect_sql("2356", "SELECT group_concat(payload, '') FROM outbox");
        expect_error(5, "base64", OFFER "--body payload --header 'a={a}' %s", options[i]);
        expect_sql("6", "SELECT payload FROM outbox; DELETE FROM outbox");
    }
    run_sql("INSERT INTO outbox VALUES ('1', NULL, '{\"a\":1}')");
    expect_error(5, "also set by --header", OFFER "--body payload --header 'a={a}' --headers b");
    expect_error(2, "\"h\" twice", OFFER "--body payload --header 'h={a}' --header 'h={b}'");
}

TEST(a_body_converts_like_a_field_of_its_type)
{
    static const char *const cases[][4] = {{"bit(3)", "'101'", "int", "5"},
                                           {"int", "101", "varbit", "1100101"},
                                           {"boolean", "true", "int", "1"},
                                           {"jsonb", "'\"1.5\"'", "numeric", "1.5"},
                                           {"bit(2)[]", "'{10}'", "int[]", nullptr},
                                           {"date", "'2026-03-01'", "jsonb", "\"2026-03-01\""}};
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        run_sql("CREATE TABLE outbox (payload %s); INSERT INTO outbox VALUES (%s);"
                "CREATE TABLE inbox (payload %s)",
                cases[i][0], cases[i][1], cases[i][2]);
        expect_exit(cases[i][3] ? 0 : 5, OFFER "--body payload && " TAKE "--body payload");
        expect_sql(cases[i][3] ? cases[i][3] : "", "SELECT * FROM inbox; DROP TABLE inbox, outbox");
    }
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE outbox (payload); CREATE TABLE inbox (payload);"
            "INSERT INTO outbox VALUES (1), ('1'), (1.0), (x'31')");
    expect_ok(OFFER "--body payload && " TAKE "--body payload");
    expect_sql("1 '1' 1.0 X'31'", "SELECT group_concat(quote(payload), ' ') FROM inbox");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(columns_become_the_body_and_the_properties),
        CASE(bytes_and_text_round_trip_on_each_database),
        CASE(a_row_with_bad_headers_stays_in_its_table),
        CASE(a_key_that_is_data_and_wrong_options_are_refused),
        CASE(a_column_outside_the_body_is_exact_or_its_row_stays),
        CASE(a_template_counts_only_for_values_that_it_determines),
        CASE(a_body_converts_like_a_field_of_its_type),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
