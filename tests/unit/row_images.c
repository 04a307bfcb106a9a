/* Parsing the row images of a change log. */
#include "format/value.h"
#include "harness/harness.h"

#include "sql/capture/literal_list.h"

/* Returns the cells of @p image, each in angle brackets or as "-" for NULL, or "malformed". */
static const char *describe_image(const char *image)
{
    qb_arena arena = {0};
    qb_span_vector cells = {0};
    const bool is_valid = sync_read_image(qb_span_from_text(image), &cells, &arena);
    const char *description = is_valid ? "" : "malformed";
    for (size_t i = 0; is_valid && i < cells.count; i++)
        description = cells.items[i].data
                          ? format_string("%s<%.*s>", description, QB_SPAN_ARGS(cells.items[i]))
                          : format_string("%s-", description);
    QB_VECTOR_FREE(&cells);
    qb_arena_free(&arena);
    return description;
}

TEST(each_database_has_its_own_escapes)
{
    assert_string_equal(describe_image("NULL,'','NULL','a\\',\\\\\\Z'"), "-<><NULL><a',\\\x1a>");
    assert_string_equal(describe_image("[NULL,'','''','a'',\\0\\']"), "-<><'><a',\\0\\>");
    assert_string_equal(describe_image("(,\"\",\"a\"\",'\")"), "-<><a\",'>");
}

TEST(a_real_has_the_same_text_from_each_version_of_sqlite)
{
    static const struct {
        qb_kind kind;
        const char *cell, *expected;
    } cases[] = {{QB_DOUBLE, "r1.767225600123456e+18", "1.767225600123456e+18"},
                 {QB_DOUBLE, "r1.76722560012345599996e+18", "1.767225600123456e+18"},
                 {QB_DOUBLE, "rInf", "Infinity"},
                 {QB_DOUBLE, "r-9.0e+999", "-Infinity"},
                 {QB_ANY, "r1.76722560012345599996e+15", "1767225600123456.0"},
                 {QB_ANY, "r1767225600123456.0", "1767225600123456.0"},
                 {QB_ANY, "r100.0", "100.0"}};
    qb_buffer scratch = {0};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        qb_field field = {0};
        const char *stored_as = nullptr;
        qb_dynamic_export(&(qb_column){.kind = cases[i].kind, .is_dynamic = true},
                          qb_span_from_text(cases[i].cell), &field, &stored_as, &scratch);
        assert_int_equal(field.text.size, strlen(cases[i].expected));
        assert_memory_equal(field.text.data, cases[i].expected, field.text.size);
    }
    qb_buffer_free(&scratch);
}

TEST(a_truncated_image_is_malformed)
{
    static const char *const images[] = {
        "",  "'",  "'a",   "'a\\'",  "'a\\",   "'a',",    "'a''b'",   "NUL",    "NULL1",
        "[", "[]", "['a'", "['a'']", "['a',]", "['a'] 1", "['a'] -1", "['a']0", "['a'] "};
    for (size_t i = 0; i < QB_COUNT(images); i++)
        assert_string_equal(describe_image(images[i]), "malformed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_database_has_its_own_escapes),
        cmocka_unit_test(a_real_has_the_same_text_from_each_version_of_sqlite),
        cmocka_unit_test(a_truncated_image_is_malformed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
