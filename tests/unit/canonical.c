/* Which cells of a column are the same value. */
#include "format/canonical.h"

#include "harness/harness.h"

typedef struct cell_pair {
    const char *left, *right;
} cell_pair;

#define PAIRS(...) ((const cell_pair[]){__VA_ARGS__, {0}})

static void expect_pairs(qb_column column, bool expected, const cell_pair *pairs)
{
    for (; pairs->left; pairs++) {
        bool is_equal = !expected;
        assert_true(qb_compare_cells(&column, qb_span_from_text(pairs->left),
                                     qb_span_from_text(pairs->right), &is_equal));
        if (is_equal != expected)
            fail_msg("%s and %s are %s", pairs->left, pairs->right ? pairs->right : "NULL",
                     is_equal ? "equal" : "different");
    }
}

TEST(a_number_is_compared_by_its_value)
{
    const qb_column decimal = {.kind = QB_DECIMAL};
    expect_pairs(decimal, true,
                 PAIRS({"1.50", "1.5"}, {"007", "7"}, {"1200", "1.2e3"}, {"-0.00", "0"},
                       {"0.05", "5E-2"}, {"Inf", "Infinity"}, {"nan", "NaN"}));
    expect_pairs(decimal, false,
                 PAIRS({"10", "1"}, {"-1", "1"}, {"0.1", "0.01"}, {"101", "11"}, {"0", nullptr},
                       {"0.10000000000000000000001", "0.1"}, {"Infinity", "-Infinity"}));
    expect_pairs((qb_column){.kind = QB_SINGLE}, true, PAIRS({"0.1", "0.10000000149011612"}));
    expect_pairs((qb_column){.kind = QB_DOUBLE}, false,
                 PAIRS({"0.1", "0.10000000000000002"}, {"NaN", "0"}));
    expect_pairs((qb_column){.kind = QB_BOOLEAN}, true, PAIRS({"t", "1"}, {"false", "0"}));
    expect_pairs((qb_column){.kind = QB_BOOLEAN}, false, PAIRS({"t", "f"}, {"1", "2"}));
}

TEST(text_is_exact_except_for_the_notation_of_its_type)
{
    expect_pairs((qb_column){.kind = QB_TEXT}, false,
                 PAIRS({"a", "A"}, {"a", "a "}, {"", nullptr}, {"1", "1.0"}));
    expect_pairs((qb_column){.is_padded = true}, true, PAIRS({"a", "a  "}));
    expect_pairs((qb_column){.is_padded = true}, false, PAIRS({"a", " a"}, {"a", "a\t"}));
    expect_pairs((qb_column){.is_set = true}, true, PAIRS({"b,a,b", "a,b"}));
    expect_pairs((qb_column){.is_set = true}, false, PAIRS({"ab", "a,b"}, {"a", "a,b"}));
    expect_pairs(
        (qb_column){.kind = QB_LITERAL, .is_uuid = true}, true,
        PAIRS({"0190A0B1C2D34E5F8A9B0C1D2E3F4A5B", "0190a0b1-c2d3-4e5f-8a9b-0c1d2e3f4a5b"}));
}

TEST(a_time_is_compared_to_its_last_digit)
{
    const qb_column zoned = {.kind = QB_ZONED};
    expect_pairs(zoned, true,
                 PAIRS({"2026-01-01 02:00:00.50+02", "2026-01-01 00:00:00.5"},
                       {"2026-12-31 24:00:00", "2027-01-01 00:00:00"}, {"Infinity", "infinity"}));
    expect_pairs(zoned, false,
                 PAIRS({"2026-01-01 00:00:00.000001", "2026-01-01 00:00:00"},
                       {"2026-01-01 00:00:00+01", "2026-01-01 00:00:00+00"},
                       {"0001-01-01 00:00:00 BC", "0001-01-01 00:00:00"}));
    expect_pairs((qb_column){.kind = QB_TIME}, true, PAIRS({"10:00:00.000", "10:00:00"}));
    expect_pairs((qb_column){.kind = QB_TIME}, false, PAIRS({"-10:00:00", "10:00:00"}));
}

TEST(json_is_compared_as_a_document)
{
    const qb_column json = {.kind = QB_JSON};
    expect_pairs(json, true,
                 PAIRS({"{\"b\":{\"y\":1,\"x\":[1e2]},\"a\":\"\\u00e9\"}",
                        " {\"a\": \"\u00e9\",\n\"b\": {\"x\": [100], \"y\": 1.0}} "},
                       {"1.0", "1"}, {"1 ", "1"}));
    expect_pairs(json, false,
                 PAIRS({"[9007199254740993]", "[9007199254740992]"}, {"[1,2]", "[2,1]"},
                       {"[1,2]", "[12]"}, {"\"1\"", "1"}, {"null", nullptr}, {"[[],1]", "[[1]]"},
                       {"\"a b\"", "\"ab\""}, {"{\"a\":1,\"a\":2}", "{\"a\":2,\"a\":1}"},
                       {"{\"a\":1,\"a\":2}", "{\"a\":2}"}, {"\"\\ud800\"", "\"\\ud801\""},
                       {"{} \"a", "{}"}, {"1 2", "1"}, {"1x", "1"}, {"{", "["}));
}

TEST(a_dynamic_cell_keeps_its_storage_class)
{
    qb_column column = {.kind = QB_TIMESTAMP, .is_dynamic = true};
    const cell_pair *notations = PAIRS({"t2026-01-01T10:00:00Z", "t2026-01-01 10:00:00"});
    expect_pairs(column, true, PAIRS({"r7.0", "7"}, {"x4142", "bAB"}, {"rInf", "r9e999"}));
    expect_pairs(column, false,
                 PAIRS({"t7", "7"}, {"x41", "tA"}, {"t", "x"}, {"t", nullptr}, {"h4100", "tA"},
                       {"r9007199254740992.0", "9007199254740993"}));
    expect_pairs(column, true, notations);
    column.selects_row = true;
    expect_pairs(column, false, notations);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_is_compared_by_its_value),
        cmocka_unit_test(text_is_exact_except_for_the_notation_of_its_type),
        cmocka_unit_test(a_time_is_compared_to_its_last_digit),
        cmocka_unit_test(json_is_compared_as_a_document),
        cmocka_unit_test(a_dynamic_cell_keeps_its_storage_class),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
