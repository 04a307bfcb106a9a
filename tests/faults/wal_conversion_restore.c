/* A restore of the source or the node before or after a change of the capture mode. */
#include "harness/wal.h"

/* Backs up the node, and then sends changes that the backup lacks. */
static void start_sync(const char *mode)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    run_sql("INSERT INTO t VALUES (1)");
    expect_ok(SYNC "t --capture %s && " APPLY "--table copy && " BACK_UP_NODE, mode);
    run_sql("INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 1");
    expect_ok(SYNC "t");
}

static void expect_truncation(const char *options)
{
    expect_ok(SYNC "t %s", options);
    assert_string_equal(peek_operations(), "t r2");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "t r2");
}

TEST(a_restored_node_is_detected_by_a_conversion_to_wal)
{
    start_sync("triggers");
    expect_ok(RESTORE_NODE);
    expect_truncation("--capture wal");
}

TEST(a_restored_node_is_detected_by_a_conversion_to_triggers)
{
    start_sync("wal");
    expect_ok(RESTORE_NODE);
    expect_truncation("--capture triggers");
}

TEST(a_restored_node_prevents_a_removal)
{
    static const char *const modes[] = {"triggers", "wal"};
    for (size_t i = 0; i < 2; i++) {
        start_sync(modes[i]);
        expect_error(1, "a replica would lack changes", RESTORE_NODE " && " SYNC "t --remove");
    }
}

TEST(a_node_from_before_a_conversion_to_triggers_is_detected)
{
    start_sync("wal");
    expect_ok(SYNC "t --capture triggers && " RESTORE_NODE);
    expect_truncation("");
}

TEST(a_node_from_before_a_conversion_to_triggers_is_detected_by_a_conversion_to_wal)
{
    start_sync("wal");
    expect_ok(SYNC "t --capture triggers && " RESTORE_NODE);
    expect_truncation("--capture wal");
}

/* As after a crash between the conversion and the creation of the counter. */
TEST(a_node_from_before_a_conversion_is_detected_without_a_counter)
{
    start_sync("wal");
    expect_ok(SYNC "t --capture triggers && " RESTORE_NODE);
    run_sql("DELETE FROM qbridge_capture WHERE state = 'counter'");
    expect_truncation("");
}

TEST(a_node_from_before_a_conversion_to_wal_is_detected)
{
    start_sync("triggers");
    expect_ok(SYNC "t --capture wal && " RESTORE_NODE);
    expect_truncation("");
}

/* The backup has no position, and neither side has counted a batch. */
TEST(a_node_from_before_the_sync_is_detected_after_a_conversion)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    run_sql("INSERT INTO t VALUES (2)");
    expect_ok(BACK_UP_NODE " && " WAL_SYNC "t && " SYNC "t --capture triggers && " RESTORE_NODE);
    expect_truncation("");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_restored_node_is_detected_by_a_conversion_to_wal),
        CASE(a_restored_node_is_detected_by_a_conversion_to_triggers),
        CASE(a_restored_node_prevents_a_removal),
        CASE(a_node_from_before_a_conversion_to_triggers_is_detected),
        CASE(a_node_from_before_a_conversion_to_triggers_is_detected_by_a_conversion_to_wal),
        CASE(a_node_from_before_a_conversion_is_detected_without_a_counter),
        CASE(a_node_from_before_a_conversion_to_wal_is_detected),
        CASE(a_node_from_before_the_sync_is_detected_after_a_conversion),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
