/* The CSV parser, on files as spreadsheets and people save them. */
#include <qbridge/csv.h>

#include "harness/harness.h"

#define BYTES(literal) {literal, sizeof(literal) - 1}

typedef struct csv_case {
    qb_span input;
    const char *expected; /* The bodies, concatenated, or the error message. */
    char delimiter;
} csv_case;

static qbr_status append_body(void *bodies, qbr_message *message, [[maybe_unused]] qbr_error *error)
{
    qb_buffer_add_text(bodies, qbr_message_body(message, nullptr));
    return QBR_OK;
}

/* Sets @p result to the bodies, or to the error message. */
static qbr_status parse_in_chunks(const char **result, qb_span input, qbr_csv_options options,
                                  size_t chunk_size)
{
    qb_buffer bodies = {0};
    options.size = sizeof options;
    options.on_record = append_body;
    options.context = &bodies;
    qbr_message *message = nullptr;
    qbr_csv_parser *parser = nullptr;
    qbr_error error;
    assert_int_equal(qbr_message_new(&message, &error), QBR_OK);
    assert_int_equal(qbr_csv_parser_new(&parser, message, &options, &error), QBR_OK);
    qbr_status status = QBR_OK;
    for (size_t offset = 0; offset < input.size && status == QBR_OK; offset += chunk_size)
        status = qbr_csv_parser_feed(parser, input.data + offset,
                                     qb_min(chunk_size, input.size - offset), false, &error);
    if (status == QBR_OK)
        status = qbr_csv_parser_feed(parser, nullptr, 0, true, &error);
    *result = format_string("%s", status == QBR_OK ? qb_buffer_get_text(&bodies) : error.message);
    assert_int_equal(qbr_csv_parser_feed(parser, "1\n", 2, true, &error), QBR_USAGE);
    qbr_csv_parser_free(parser);
    qbr_message_free(message);
    qb_buffer_free(&bodies);
    return status;
}

static void check_cases(const csv_case *cases, size_t case_count, qbr_status expected_status)
{
    static const size_t chunk_sizes[] = {1, 3, 4096};
    for (const csv_case *test_case = cases; test_case < cases + case_count; test_case++) {
        for (size_t i = 0; i < QB_COUNT(chunk_sizes); i++) {
            const char *result = nullptr;
            const qbr_status status = parse_in_chunks(
                &result, test_case->input, (qbr_csv_options){.delimiter = test_case->delimiter},
                chunk_sizes[i]);
            assert_string_equal(result, test_case->expected);
            assert_int_equal(status, expected_status);
        }
    }
}

#define CLEAN "{\"a\":\"1\",\"b\":\"é\"}{\"a\":\"2\",\"b\":null}"

TEST(each_way_of_saving_a_file_gives_the_same_messages)
{
    static const csv_case cases[] = {
        {BYTES("a,b\n1,é\n2,\n"), CLEAN, 0},
        {BYTES("a,b\n1,é\n2,"), CLEAN, 0},
        {BYTES("\xef\xbb\xbf\"a\",\"b\"\r\n\"1\",\"é\"\r\n\"2\",\r\n"), CLEAN, 0},
        {BYTES("a;b\r1;é\r2;\r"), CLEAN, 0},
        {BYTES("a\tb\r\r\n1\té\r\r\n2\t\r\r\n"), CLEAN, 0},
        {BYTES("a|b\n1|é\n2|\n"), CLEAN, 0},
        {BYTES("a:b\n1:é\n2:\n"), CLEAN, ':'},
        {BYTES("\xff\xfe"
               "a\0\t\0b\0\r\0\n\0"
               "1\0\t\0\xe9\0\r\0\n\0"
               "2\0\t\0"),
         CLEAN, 0},
        {BYTES("\xfe\xff\0a\0,\0b\0\n\0"
               "1\0,\0\xe9\0\n\0"
               "2\0,"),
         CLEAN, 0},
        {BYTES("sep=;\r\na;b\r\n1;é\r\n2;\r\n"), CLEAN, 0},
        {BYTES("sep=;\r\na;b\r\n1;é\r\n2;\r\n"), CLEAN, ';'},
        {BYTES("\xef\xbb\xbf\"SEP=,\"\na,b\n1,é\n2,\n"), CLEAN, 0},
        {BYTES("sep=:\na:b\n1:é\n2:\n"), CLEAN, 0},
        {BYTES("\n \n,,\na,b\n\n1,é\n  \n,,,\n2,\n\n"), CLEAN, 0},
        {BYTES(";;;\na;b;;\n1;é;;\n2;\n;;\n"), CLEAN, 0},
        {BYTES(",a,\"\",b\n,1, ,é\n,2,\"\",\n"), CLEAN, 0},
        {BYTES(" a , \" b\" \n1,é\n2,\n"), CLEAN, 0},
    };
    check_cases(cases, QB_COUNT(cases), QBR_OK);
}

TEST(values_keep_their_text)
{
    static const csv_case cases[] = {
        {BYTES("a;b;c\n007; x\t;1,5\n"), "{\"a\":\"007\",\"b\":\" x\\t\",\"c\":\"1,5\"}", 0},
        {BYTES("a,b,c\n,\"\", \n"), "{\"a\":null,\"b\":\"\",\"c\":\" \"}", 0},
        {BYTES("a,b\n\"x\r\n\n,\"\"y\"\"\",\"\\N\"\n"),
         "{\"a\":\"x\\r\\n\\n,\\\"y\\\"\",\"b\":\"\\\\N\"}", 0},
        {BYTES("\"a,\"\"\";\"b\nc\"\n1;2\n"), "{\"a,\\\"\":\"1\",\"b\\nc\":\"2\"}", 0},
        {BYTES("a;b, c\n1;2\n"), "{\"a\":\"1\",\"b, c\":\"2\"}", ';'},
        {BYTES("sep=;\na;b, c\n1;2\n"), "{\"a\":\"1\",\"b, c\":\"2\"}", 0},
        {BYTES("a\r\n\"1,5\"\r\n \r\n"), "{\"a\":\"1,5\"}{\"a\":\" \"}", 0},
        {BYTES("a\tb\n\"\\t\"\tC:\\Users\\tom\n"), "{\"a\":\"\\\\t\",\"b\":\"C:\\\\Users\\\\tom\"}",
         0},
        {BYTES("a,b,c\n1.234,\\t,1.5\n"), "{\"a\":\"1.234\",\"b\":\"\\\\t\",\"c\":\"1.5\"}", 0},
        {BYTES("a\n1.234\n0.125\n"), "{\"a\":\"1.234\"}{\"a\":\"0.125\"}", ';'},
        {BYTES("a\n1,5\n"), "{\"a\":\"1,5\"}", ';'},
        {BYTES("\xff\xfe"
               "a\0\n\0\x3d\xd8\x00\xde"),
         "{\"a\":\"\U0001F600\"}", 0},
        {BYTES("\xff\xfe\0\0"
               "a\0\0\0\n\0\0\0\x00\xf6\1\0"),
         "{\"a\":\"\U0001F600\"}", 0},
        {BYTES("a,b\r\n"), "", 0},
    };
    check_cases(cases, QB_COUNT(cases), QBR_OK);
}

TEST(an_ambiguous_layout_is_refused_with_its_line)
{
    static const csv_case cases[] = {
        {BYTES(""), "line 1: the input is empty: expected a header of column names", 0},
        {BYTES("\xef\xbb\xbf\r\n,,\r\n"),
         "line 1: the input is empty: expected a header of column names", 0},
        {BYTES("\na\tb, c\n1\t2\n"),
         "line 2: the delimiter is ambiguous: the header has both '\\t' and ','", 0},
        {BYTES("sep=;\na;b\n"),
         "line 1: \"sep=\" declares the delimiter ';', but ',' was specified", ','},
        {BYTES("Sales,,\r\n,,\r\na,b,c\r\n"),
         "line 3: field 2 has a value, but no name in the header on line 1", 0},
        {BYTES("Sales\n\na;b\n1;2\n"),
         "line 3: the record has an unquoted ';', but the header on line 1 has only one field", 0},
        {BYTES("a,b, a\n"), "line 1: fields 1 and 3 of the header have the same name, \"a\"", 0},
        {BYTES("a,b\r\n\"1\r\n\r\n\",2\r\n\r\n3\r\n"),
         "line 6: the record has 1 field, but the header on line 1 has 2", 0},
        {BYTES("a,b,c\r1,Smith, J,\r"),
         "line 2: the record has 4 fields, but the header on line 1 has 3", 0},
    };
    check_cases(cases, QB_COUNT(cases), QBR_ITEM);
}

TEST(invalid_quotes_and_bytes_are_refused_with_their_line)
{
    static const csv_case cases[] = {
        {BYTES("a,b\n\"1\n\",\"x\n2,y\n"), "line 3: field 2 has no closing quote", 0},
        {BYTES("a,b\n1,\"x\n2,y\n3,\"z\"\n"),
         "line 2: field 2 has no closing quote, or has text after its closing quote on line 4", 0},
        {BYTES("a,b\n1,5\" disk\n"),
         "line 2: field 2 contains a quote, but does not start with one", 0},
        {BYTES("a,b\n\"1\"x,2\n"), "line 2: field 1 has text after its closing quote", 0},
        {BYTES("a,b\r\n1,\"\r\ncaf\xe9\"\r\n"), "line 3: byte 0xE9 is not valid UTF-8", 0},
        {BYTES("a\nx\xc3"), "line 2: byte 0xC3 is not valid UTF-8", 0},
        {BYTES("a\n\xed\xa0\x80\n"), "line 2: byte 0xED is not valid UTF-8", 0},
        {BYTES("a\n\xf4\x90\x80\x80\n"), "line 2: field 1 is not valid UTF-8", 0},
        {BYTES("\xff\xfe"
               "a\0\n\0\x3d\xd8x\0"),
         "line 2: a character is incomplete or is not valid UTF-16LE", 0},
        {BYTES("a,b\n1,x\0y\n"), "line 2: the text has a NUL byte", 0},
        {BYTES("PK\3\4\x14\0\6\0"),
         "line 1: the input is not text, but a ZIP archive, such as an .xlsx or .ods workbook", 0},
        {BYTES("\xd0\xcf\x11\xe0\xa1\xb1"),
         "line 1: the input is not text, but an Office document, such as an .xls workbook", 0},
    };
    check_cases(cases, QB_COUNT(cases), QBR_ITEM);
}

/* Parses a header of @p name_count names and @p unnamed_count further fields. */
static const char *parse_wide_header(size_t name_count, size_t unnamed_count)
{
    qb_buffer header = {0};
    const char *result = nullptr;
    for (size_t i = 0; i < name_count; i++)
        qb_buffer_printf(&header, "%sc%zu", i > 0 ? "," : "", i);
    for (size_t i = 0; i < unnamed_count; i++)
        qb_buffer_add_char(&header, ',');
    (void)parse_in_chunks(&result, qb_buffer_get_span(&header), (qbr_csv_options){0}, header.size);
    qb_buffer_free(&header);
    return result;
}

TEST(the_column_limits_are_exact)
{
    assert_string_equal(parse_wide_header(4096, 16384 - 4096), "");
    assert_string_equal(parse_wide_header(4097, 0), "line 1: the header has more than 4096 names");
    assert_string_equal(parse_wide_header(1, 16384),
                        "line 1: the record has more than 16384 fields");
}

TEST(an_ambiguous_value_is_refused_with_its_line)
{
#define EMPTY_ROW                                                                                  \
    ": every field is empty, which could be a blank row of a spreadsheet or a row of NULLs"
#define POINT "has a point, which could separate decimals or thousands"
    static const csv_case cases[] = {
        {BYTES("a,b\r\n1,2\r\n,\r\n3,4\r\n"), "line 3" EMPTY_ROW, 0},
        {BYTES("a,b\n1,2\n\"\",\"\"\n"), "line 3" EMPTY_ROW, 0},
        {BYTES("a\r\n1\r\n\r\n"), "line 3" EMPTY_ROW, 0},
        {BYTES("a,b\n\"x\",NULL\n"), "line 2: field 2 is NULL, which could be text or NULL", 0},
        {BYTES("a\tb\n\\N\t\"x\"\n"), "line 2: field 1 is \\N, which could be text or NULL", 0},
        {BYTES("a\tb\n1\tx\\ny\n"),
         "line 2: field 2 has a backslash, which could be text or an escape", 0},
        {BYTES("a;b\n1.5;7\n2;-1.234\n"), "line 3: field 2 " POINT, 0},
        {BYTES("a,b\n1.234,1\n2,\"1,5\"\n"), "line 2: field 1 " POINT, 0},
        {BYTES("a,b\n987,x\n1.234,y\n"), "line 3: field 1 " POINT, 0},
        {BYTES("a\tb\n1\tx\n2\t\n"),
         "line 3: a field is empty, which in tab-separated text could be NULL or an empty string",
         0},
    };
    check_cases(cases, QB_COUNT(cases), QBR_ITEM);
}

TEST(options_resolve_each_ambiguity)
{
    static const struct {
        qbr_csv_options options;
        const char *input, *expected;
    } cases[] = {
        {{.empty_rows = QBR_CSV_SKIP_EMPTY_ROWS}, "a,b\n,\n1,é\n2,\n\"\",\"\"\n", CLEAN},
        {{.empty_rows = QBR_CSV_SEND_EMPTY_ROWS}, "a\r\n\r\n\"\"\r\n", "{\"a\":null}{\"a\":\"\"}"},
        {{.null_text = "NULL"},
         "a,b,c\nNULL,\"NULL\",\n",
         "{\"a\":null,\"b\":\"NULL\",\"c\":\"\"}"},
        {{.literal = true}, "a\tb\n1\té\n2\t\n", CLEAN},
        {{.literal = true}, "a;b\nNULL;1.234\n", "{\"a\":\"NULL\",\"b\":\"1.234\"}"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        const char *result = nullptr;
        (void)parse_in_chunks(&result, qb_span_from_text(cases[i].input), cases[i].options, 1);
        assert_string_equal(result, cases[i].expected);
    }
}

#define CASE(name) cmocka_unit_test_setup(name, setup_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(each_way_of_saving_a_file_gives_the_same_messages),
        CASE(values_keep_their_text),
        CASE(an_ambiguous_layout_is_refused_with_its_line),
        CASE(invalid_quotes_and_bytes_are_refused_with_their_line),
        CASE(the_column_limits_are_exact),
        CASE(an_ambiguous_value_is_refused_with_its_line),
        CASE(options_resolve_each_ambiguity),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
