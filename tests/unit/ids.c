#include "harness/harness.h"
#include "message/message.h"
#include "tm/id.h"

#define NODE "0123456789abcdef0123456789abcdef"

TEST(a_branch_name_reads_back_and_fits_an_xid)
{
    const xa_id id = {NODE, ((uint64_t)1 << 61) - 1, 0xffffffffffU, 15};
    const xa_name branch = xa_id_format(&id, XA_BRANCH);
    const xa_name transaction = xa_id_format(&id, XA_TRANSACTION);
    xa_id parsed;
    assert_true(xa_id_parse(&parsed, qb_span_from_text(branch.text), XA_BRANCH));
    assert_string_equal(parsed.node, NODE);
    assert_true(parsed.run == id.run && parsed.number == id.number && parsed.branch == id.branch);
    assert_int_equal(strlen(transaction.text), 64);
}

TEST(foreign_branch_names_are_never_parsed_as_qbridge_ids)
{
    static const char *const names[] = {"",
                                        "qb1",
                                        "qb1....",
                                        "qb2." NODE ".0000000000000001.1.0",
                                        "qb1." NODE ".1.1.0",
                                        "qb1." NODE ".0000000000000001.01.0",
                                        "qb1." NODE ".0000000000000001.1.0.",
                                        "qb1." NODE ".0000000000000001.1.0'",
                                        "qb1." NODE ".f000000000000001.1.0",
                                        "qb1." NODE "0.0000000000000001.1.0",
                                        "qb1." NODE ".0000000000000001.1"};
    xa_id id;
    assert_true(
        xa_id_parse(&id, qb_span_from_text("qb1." NODE ".0000000000000001.1.0"), XA_BRANCH));
    for (size_t i = 0; i < QB_COUNT(names); i++)
        assert_false(xa_id_parse(&id, qb_span_from_text(names[i]), XA_BRANCH));
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(qb_id));
}

TEST(message_ids_are_unique)
{
    static qb_id ids[200000];
    qb_id_generator generator = {0};
    for (size_t i = 0; i < QB_COUNT(ids); i++)
        ids[i] = qb_id_generate(&generator);
    qsort(ids, QB_COUNT(ids), sizeof *ids, compare_ids);
    for (size_t i = 1; i < QB_COUNT(ids); i++)
        assert_true(compare_ids(&ids[i - 1], &ids[i]) != 0);
}

/* The expected values are those of version 0.1.0. */
TEST(hashes_that_other_processes_compare_are_unchanged)
{
    assert_int_equal(qb_span_hash(qb_span_from_text(""), 0), 0x7a8c0d278354131fU);
    assert_int_equal(qb_span_hash(qb_span_from_text("orders"), 0), 0xc1238da4d2450ff5U);
    assert_int_equal(qb_span_hash(qb_span_from_text("outgoing:store/orders"), 7),
                     0x2c73b5fbdc380160U);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_branch_name_reads_back_and_fits_an_xid),
        cmocka_unit_test(foreign_branch_names_are_never_parsed_as_qbridge_ids),
        cmocka_unit_test(message_ids_are_unique),
        cmocka_unit_test(hashes_that_other_processes_compare_are_unchanged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
