#include "harness/harness.h"
#include "message/selector.h"

static bool matches_conditions(qb_conditions conditions, const char *subject, const char *body)
{
    const qb_message message = {.subject = qb_span_from_text(subject),
                                .body = qb_span_from_text(body)};
    qb_selector *selector = nullptr;
    qbr_error error;
    assert_int_equal(qb_selector_open(&selector, &conditions, &error), QBR_OK);
    const bool matches = qb_selector_matches(selector, &message);
    qb_selector_free(selector);
    return matches;
}

TEST(subjects_match_by_parts)
{
    static const struct {
        const char *pattern, *subject;
        bool matches;
    } cases[] = {{"a.b", "a.b", true},    {"a.b", "a.bc", false},   {"a.*", "a.b", true},
                 {"a.*", "a.b.c", false}, {"a.*", "a", false},      {"a.>", "a.b.c", true},
                 {"a.>", "a", false},     {"*.b.>", "a.b.c", true}, {">", "a", true},
                 {">", "", false},        {"a*", "ab", false},      {"a", "A", false}};
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        assert_int_equal(
            matches_conditions((qb_conditions){.subject = cases[i].pattern}, cases[i].subject, ""),
            cases[i].matches);
}

TEST(fields_match_by_pattern)
{
    static const char body[] =
        "{\"name\":\"P\\u00e9a* [1]\",\"n\":1.10,\"ok\":true,\"in\":{\"x\":1}}";
    static const struct {
        const char *test;
        bool matches;
    } cases[] = {{"name=P*", true},     {"name=p*", false},      {"NAME=P?a*", true},
                 {"name=P??a*", false}, {"name=*\\* [1]", true}, {"name=*[1]", true},
                 {"n=1.10", true},      {"n=1.1", false},        {"ok=true", true},
                 {"x=1", false},        {"nosuch=*", false},     {"name=", false}};
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        assert_int_equal(
            matches_conditions(
                (qb_conditions){.fields = (const char *const[]){cases[i].test, nullptr}}, "", body),
            cases[i].matches);
    const qb_conditions both = {.fields = (const char *const[]){"n=1*", "ok=false", nullptr}};
    assert_false(matches_conditions(both, "", body));
    assert_false(matches_conditions(both, "", "not JSON"));
}

TEST(a_malformed_condition_is_a_usage_error)
{
    const qb_conditions cases[] = {{.subject = "a.>.b"},
                                   {.fields = (const char *const[]){"name", nullptr}},
                                   {.ids = (const char *const[]){"12", nullptr}}};
    qb_selector *selector = nullptr;
    qbr_error error;
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        assert_int_equal(qb_selector_open(&selector, &cases[i], &error), QBR_USAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(subjects_match_by_parts),
        cmocka_unit_test(fields_match_by_pattern),
        cmocka_unit_test(a_malformed_condition_is_a_usage_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
