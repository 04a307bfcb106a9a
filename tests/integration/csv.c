/* "send --format csv". tests/api/csv.c has the cases of the file's syntax. */
#include "harness/database.h"

#define SEND_CSV "qbridge send q --format csv"

TEST(a_spreadsheet_becomes_typed_rows)
{
    run_sql("CREATE TABLE toy (id integer, code text, price numeric, due date, sold boolean, "
            "extra jsonb, tag bytea)");
    expect_ok("printf '%%s\\r\\n' 'ID;Code;Price;Due;Sold;Extra;Tag;;' "
              "'1; 007;1.50;2026-01-31;TRUE;\"{\"\"a\"\": 1}\";abcd;;' '2;;;;;;;;' "
              "'3;\"\";;;FALSE;;;;' '4;x;1,5;;;;;;' | iconv -t UTF-16 | " SEND_CSV);
    expect_error(5, "\"1,5\"", "qbridge take --db $DB --from q --table toy");
    expect_output("5", "qbridge peek dead-xact --json | jq -r '.headers.\"csv-line\"'");
    expect_sql("1|' 007'|1.50|2026-01-31|true|1|abcd\n2|NULL|||||\n3|''|||false||",
               "SELECT id, quote_nullable(code), price, due, sold::text, extra->>'a', "
               "convert_from(tag, 'UTF8') FROM toy ORDER BY id");
}

TEST(properties_apply_to_each_message)
{
    expect_output("{\"sent\":2}", SEND_CSV " --delimiter tab $'a\\tb,c\\n1\\t2\\n3\\t4' --json "
                                           "--subject s --group g --header h=v --priority 5");
    expect_output("2 application/json s g v 5",
                  "qbridge peek q --json --limit 2 | jq -r '[.content_type, .subject, .group, "
                  ".headers.h, .priority] | join(\" \")' | uniq -c | xargs");
    expect_output("{\"a\":\"1\",\"b,c\":\"2\"}\n{\"a\":\"3\",\"b,c\":\"4\"}",
                  "qbridge receive q --all");
    expect_output("{\"sent\":0}", "echo a,b | " SEND_CSV " --json");
}

TEST(invalid_options_are_usage_errors)
{
    expect_error(2, "--lines and --format cannot be used together", SEND_CSV " --lines a");
    expect_error(2, "--delimiter needs --format csv", "qbridge send q --delimiter , a");
    expect_error(2, "--delimiter needs one ASCII character", SEND_CSV " --delimiter ';;' a");
    expect_error(2, "invalid delimiter 0x22", SEND_CSV " --delimiter '\"' a");
}

/* The pause is longer than the one after which --lines commits, and the records exceed what a
 * transaction keeps in memory. */
TEST(a_late_error_in_a_slow_pipe_sends_nothing)
{
    static const char *const queue_options[] = {"", "--non-transactional", "--express"};
    for (size_t i = 0; i < QB_COUNT(queue_options); i++) {
        expect_error(1, "no record was sent: line 6002: the record has 2 fields",
                     "qbridge queue create q%zu %s; (echo a; seq -f %%01000g 6000; sleep 0.4; "
                     "echo 1,2) | qbridge send q%zu --format csv --delimiter ,",
                     i, queue_options[i], i);
        assert_int_equal(get_queue_depth(format_string("q%zu", i)), 0);
    }
}

TEST(memory_does_not_grow_with_the_file)
{
    expect_ok("(echo a; seq -f %%01000g 80000) | "
              "command time -o peak_kib -f %%M $UNSANITIZED send q --format csv");
    assert_int_equal(get_queue_depth("q"), 80000);
    assert_in_range(strtol(read_text_file("peak_kib"), nullptr, 10), 1, 40 << 10);
}

TEST(input_past_a_limit_is_refused_before_its_end)
{
    expect_error(1, "line 2: the record has more than 16777216 bytes",
                 "(printf 'a\\n\"'; yes \"$(printf %%01000d 0)\") | " SEND_CSV);
    expect_error(1, "line 1: the record has more than 16384 fields",
                 "yes , | tr -d '\\n' | " SEND_CSV);
    expect_error(1, "no record was sent: line 3: ",
                 "qbridge queue set q --max-message-bytes 10; " SEND_CSV " $'a\\n12\\n123'");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(each_command_completes_its_own_formats)
{
    expect_output("csv\nxml\njson", "complete.bash <(qbridge generate bash) 'send q --format c' "
                                    "'offer --format x' 'send --log-format j'");
}

TEST(an_ambiguous_value_is_refused)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (n int, b blob)");
    expect_error(1, "line 3: the record has an unquoted ';'", SEND_CSV " $'a\\n1\\n;\\n2'");
    expect_ok(SEND_CSV " $'n,b\\n+3,x\\n4,\\\\xdeadbeef'");
    expect_error(5, "hexadecimal form", "qbridge take --db $DB --from q --table t");
    expect_sql("3|integer", "SELECT n, typeof(n) FROM t");
}

TEST(properties_are_expanded_from_each_record)
{
    expect_error(1, "names column \"id\"", SEND_CSV " --group '{id}' $'a\\n1'");
    expect_ok(SEND_CSV " --subject 'toy.{Kind}' --group '{id}' --header 'k={kind}' "
                       "--header 'j={{}}' $'id,kind\\n1,robot\\n2,'");
    expect_output("[\"toy.robot\",\"1\",\"robot\",\"{}\"]\n[\"toy.\",\"2\",null,\"{}\"]",
                  "qbridge peek q --json | jq -c '[.subject, .group, .headers.k, .headers.j]'");
}

TEST(options_say_what_an_ambiguous_file_means)
{
    expect_error(1, "--empty-rows skip", SEND_CSV " $'a,b\\n,'");
    expect_error(2, "--null needs --format csv", "qbridge send q --null NULL a");
    expect_ok(SEND_CSV " --empty-rows send $'a,b\\n,' && " SEND_CSV
                       " --empty-rows skip --null NULL --literal $'a;b\\nNULL;1.234\\n;'");
    expect_output("{\"a\":null,\"b\":null}\n{\"a\":null,\"b\":\"1.234\"}",
                  "qbridge receive q --all");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_spreadsheet_becomes_typed_rows, setup_postgres),
        CASE(properties_apply_to_each_message),
        CASE(invalid_options_are_usage_errors),
        CASE(a_late_error_in_a_slow_pipe_sends_nothing),
        CASE(memory_does_not_grow_with_the_file),
        CASE(input_past_a_limit_is_refused_before_its_end),
        CASE(each_command_completes_its_own_formats),
        CASE(an_ambiguous_value_is_refused),
        CASE(properties_are_expanded_from_each_record),
        CASE(options_say_what_an_ambiguous_file_means),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
