/* Pairing the rows of two tables in bounded memory. */
#include "sql/verify/matcher.h"

#include "harness/harness.h"

enum {
    KEY_COUNT = 3000,
    MAX_BYTES = 2000, /* Few enough for two levels of partitions. */
    HAS_SOURCE = 1,
    HAS_REPLICA = 2
};

static void add_row(verify_matcher *matcher, verify_side_index side, uint32_t key, uint64_t value)
{
    const qb_span cell = {(const char *)&key, sizeof key};
    const verify_row_digests digests = {{qb_span_hash(cell, 1), qb_span_hash(cell, 2)}, {value, 0}};
    qb_buffer record = {0};
    qbr_error error;
    verify_record_write(&record, side, &digests, &cell, 1);
    assert_int_equal(verify_matcher_add(matcher, qb_buffer_get_span(&record), &error), QBR_OK);
    assert_true(matcher->byte_count <= MAX_BYTES);
    qb_buffer_free(&record);
}

/* Adds to @p sums, for each difference, the sides that have its key. */
static void finish_matching(verify_matcher *matcher, unsigned sums[KEY_COUNT])
{
    qb_arena arena = {0};
    qbr_error error;
    assert_int_equal(verify_matcher_finish(matcher, &error), QBR_OK);
    for (int64_t offset = 0; offset < matcher->differences->size;) {
        qb_span records[VERIFY_SIDE_COUNT];
        size_t count = VERIFY_SIDE_COUNT;
        assert_int_equal(
            sql_spool_read(matcher->differences, &offset, records, &count, &arena, &error), QBR_OK);
        for (size_t side = 0; side < VERIFY_SIDE_COUNT; side++) {
            qb_span cell;
            uint32_t key = 0;
            if (records[side].size == 0)
                continue;
            verify_decode_key(verify_record_get_key(records[side]), &cell, 1);
            assert_int_equal(cell.size, sizeof key);
            if (cell.data)
                memcpy(&key, cell.data, sizeof key);
            sums[key] += side == VERIFY_SOURCE ? HAS_SOURCE : HAS_REPLICA;
        }
    }
    qb_arena_free(&arena);
    sql_spool_free(matcher->differences);
    verify_matcher_free(matcher);
}

TEST(rows_in_opposite_orders_are_matched_through_partitions)
{
    static const unsigned expected_sums[] = {HAS_SOURCE, HAS_REPLICA, HAS_SOURCE + HAS_REPLICA, 0,
                                             0};
    verify_matcher matcher = {.differences = &(sql_spool){0}, .max_bytes = MAX_BYTES};
    unsigned sums[KEY_COUNT] = {0};
    for (uint32_t i = 0; i < KEY_COUNT; i++) {
        const uint32_t reversed = KEY_COUNT - 1 - i;
        if (i % 5 != 1)
            add_row(&matcher, VERIFY_SOURCE, i, 7);
        if (reversed % 5 != 0)
            add_row(&matcher, VERIFY_REPLICA, reversed, reversed % 5 == 2 ? 8 : 7);
    }
    assert_true(matcher.has_partitions);
    finish_matching(&matcher, sums);
    for (size_t i = 0; i < KEY_COUNT; i++)
        assert_int_equal(sums[i], expected_sums[i % 5]);
}

TEST(copies_of_one_row_are_each_a_difference)
{
    verify_matcher matcher = {.differences = &(sql_spool){0}, .max_bytes = MAX_BYTES};
    unsigned sums[KEY_COUNT] = {0};
    add_row(&matcher, VERIFY_REPLICA, 4, 7);
    add_row(&matcher, VERIFY_REPLICA, 4, 8);
    add_row(&matcher, VERIFY_SOURCE, 4, 7);
    add_row(&matcher, VERIFY_SOURCE, 5, 7);
    for (size_t i = 0; i < 500; i++)
        add_row(&matcher, VERIFY_REPLICA, 5, 7);
    finish_matching(&matcher, sums);
    assert_int_equal(sums[4], HAS_REPLICA);
    assert_int_equal(sums[5], 499 * HAS_REPLICA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_in_opposite_orders_are_matched_through_partitions),
        cmocka_unit_test(copies_of_one_row_are_each_a_difference),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
