/* Tests of the SQL Server dialect that need no server. The expected values are from Microsoft's
 * documentation. */
#include "format/conversion.h"
#include "harness/harness.h"
#include "sql/core/driver.h"

static qbr_status import_timestamp(const char *timestamp, int64_t scale, int ticks_per_minute)
{
    const qb_column column = {
        .kind = QB_TIMESTAMP, .scale = scale, .ticks_per_minute = ticks_per_minute};
    const qb_field field = {.text = qb_span_from_text(timestamp), .type = QB_FIELD_STRING};
    qb_arena arena = {0};
    qb_converter converter = {.arena = &arena};
    qb_span cell;
    qbr_error error;
    const qbr_status status = qb_convert_to_cell(
        &converter, &column, &(qb_value){.field = &field, .type = QB_FROM_TIME}, &cell, &error);
    qb_converter_free(&converter);
    qb_arena_free(&arena);
    return status;
}

TEST(a_time_between_two_ticks_is_an_item_error)
{
    assert_int_equal(import_timestamp("2026-01-01T23:59:59.997", 3, 18000), QBR_OK);
    assert_int_equal(import_timestamp("2026-01-01T23:59:59.99", 3, 18000), QBR_OK);
    assert_int_equal(import_timestamp("2026-01-01T23:59:59.999", 3, 18000), QBR_ITEM);
    assert_int_equal(import_timestamp("2026-01-01T23:59:00", 0, 1), QBR_OK);
    assert_int_equal(import_timestamp("2026-01-01T23:59:30", 0, 1), QBR_ITEM);
}

TEST(a_bad_value_and_an_error_from_a_trigger_are_item_errors)
{
    static const int item_codes[] = {8169, 9400, 9455, 50000, 51234};
    sql_connection connection = {.dialect = &sql_sqlserver};
    qbr_error error = {0};
    for (size_t i = 0; i < QB_COUNT(item_codes); i++)
        assert_int_equal(sql_classify_error(&connection, "42000", item_codes[i], &error), QBR_ITEM);
    assert_int_equal(sql_classify_error(&connection, "42000", 229, &error),
                     QBR_FAILED); /* No permission. */
}

TEST(an_informational_warning_is_ignored_and_a_truncation_is_an_error)
{
    sql_connection connection = {.dialect = &sql_sqlserver};
    qbr_error error = {0};
    assert_int_equal(sql_check_warning(&connection, "01000", 5701, &error), QBR_OK);
    assert_int_not_equal(sql_check_warning(&connection, "01004", 0, &error), QBR_OK);
}

TEST(a_failed_login_is_an_authentication_error)
{
    assert_true(sql_is_login_error("Login failed for user 'bridge'."));
    assert_false(sql_is_login_error("Unable to connect: Adaptive Server is unavailable"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_between_two_ticks_is_an_item_error),
        cmocka_unit_test(a_bad_value_and_an_error_from_a_trigger_are_item_errors),
        cmocka_unit_test(an_informational_warning_is_ignored_and_a_truncation_is_an_error),
        cmocka_unit_test(a_failed_login_is_an_authentication_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
