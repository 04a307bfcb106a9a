/* A store of format 1 is upgraded whole, wherever a kill or a power loss interrupts that. */
#include <sqlite3.h>
#include <stdio.h>

#include "harness/release.h"
#include "message/pack.h"
#include "power/disk.h"

enum {
    MESSAGE_COUNT = 63 * 900,
    LONG_MESSAGE_COUNT = 63 * 158731, /* Ten million. */
    FIRST_PACK_ID = 1000,
    SAMPLED_EVENT_STRIDE = 7
};

#define PRINT_MESSAGES                                                                             \
    "for queue in ready plain dead-xact; do $UNSANITIZED peek $queue --json; done | cksum"

/* The release's own node, which has messages in every state. */
static void extract_fixture(void)
{
    expect_ok("rm -rf node && tar --no-same-owner -xzf "
              "\"$SOURCE/tests/fixtures/4b2d351/store.tar.gz\" node");
    relocate_node("node");
}

static void run_script(sqlite3 *db, const char *script)
{
    assert_int_equal(sqlite3_exec(db, script, nullptr, nullptr, nullptr), SQLITE_OK);
}

/* Adds a queue "bulk" with the numbers below @p count, in format 1. */
static void add_bulk_queue(int count)
{
    sqlite3 *db = nullptr;
    sqlite3_stmt *insert = nullptr;
    pack_writer writer = {0};
    assert_int_equal(sqlite3_open("node/qbridge.db", &db), SQLITE_OK);
    run_script(db, "BEGIN; INSERT INTO queue (id, name, kind, max_bytes, max_body) VALUES (99, "
                   "'bulk', 0, 0, 99)");
    sqlite3_prepare_v2(db, "INSERT INTO pack VALUES (?, ?)", -1, &insert, nullptr);
    for (int number = 0; number < count; number++) {
        char body[16];
        snprintf(body, sizeof body, "%08d", number);
        pack_writer_add(&writer, 0, &(qb_message){.body = qb_span_from_text(body)});
        if ((number + 1) % PACK_MAX_MESSAGES != 0)
            continue;
        sqlite3_bind_int(insert, 1, FIRST_PACK_ID + number / PACK_MAX_MESSAGES);
        sqlite3_bind_blob(insert, 2, writer.data.data, (int)writer.data.size, SQLITE_STATIC);
        assert_int_equal(sqlite3_step(insert), SQLITE_DONE);
        sqlite3_reset(insert);
        pack_writer_clear(&writer);
    }
    const size_t size = qb_message_get_size(&(qb_message){.body = qb_span_from_text("00000000")});
    run_script(db, format_string("INSERT INTO entry SELECT 0, 99, 4, id, 0, ~(1 << 63), ~(1 << "
                                 "63), %zu, 1, 0, 0, 0 FROM pack WHERE id >= %d;"
                                 "UPDATE queue SET depth = %d, bytes = %d * %zu WHERE id = 99;"
                                 "UPDATE node SET last_pack = (SELECT max(id) FROM pack); COMMIT",
                                 PACK_MAX_MESSAGES * size, FIRST_PACK_ID, count, count, size));
    sqlite3_finalize(insert);
    sqlite3_close(db);
    pack_writer_free(&writer);
}

/* Returns whether event @p event_number occurred. A seed of UINT64_MAX is a kill. */
static bool interrupt_upgrade(long event_number, uint64_t seed)
{
    disk_flush("node");
    const int status =
        run_shell("SYSTEM_FAULT=cut:%ld qbridge-system-faults node show", event_number);
    if (status != KILLED)
        check_exit(0, status, __FILE__, __LINE__);
    if (seed != UINT64_MAX)
        disk_simulate_power_loss("node", seed);
    return status == KILLED;
}

static void expect_upgraded(void)
{
    expect_ok("$UNSANITIZED node check");
    expect_output("2|0", "sqlite3 node/qbridge.db 'SELECT user_version, next_upgraded_pack "
                         "NOTNULL FROM pragma_user_version, node'");
}

TEST(the_released_store_survives_an_interruption_at_any_step)
{
    extract_fixture();
    const char *expected = capture_output(PRINT_MESSAGES);
    long event_number = 1;
    for (bool is_interrupted = true; is_interrupted;
         event_number += is_long_run() ? 1 : SAMPLED_EVENT_STRIDE) {
        const uint64_t seeds[] = {UINT64_MAX, (uint64_t)event_number, DISK_DROP_ALL};
        for (size_t i = 0; i < QB_COUNT(seeds) - !is_long_run(); i++) {
            extract_fixture();
            is_interrupted = interrupt_upgrade(event_number, seeds[i]);
            expect_output(expected, PRINT_MESSAGES);
            expect_upgraded();
        }
    }
    print_message("%ld events\n", event_number);
    assert_true(event_number > 2L * SAMPLED_EVENT_STRIDE);
}

/* Each run continues from what the last one left, and is interrupted later than that one. */
TEST(a_large_store_survives_repeated_interruptions)
{
    const int count = is_long_run() ? LONG_MESSAGE_COUNT : MESSAGE_COUNT;
    int run_count = 0;
    extract_fixture();
    add_bulk_queue(count);
    for (long event_number = 1;
         interrupt_upgrade(event_number, run_count % 2 ? UINT64_MAX : (uint64_t)run_count);
         run_count++)
        event_number += 1 + (is_long_run() ? event_number / 24 : event_number / 2);
    print_message("%d interruptions\n", run_count);
    assert_true(run_count > 8);
    expect_upgraded();
    expect_ok("cmp <(seq -f %%08.0f 0 %d) <($UNSANITIZED receive bulk --all)", count - 1);
}

TEST(an_upgraded_store_has_the_columns_of_a_new_one)
{
    extract_fixture();
    expect_ok("qbridge node show && qbridge --node new node init && for node in node new; do "
              "sqlite3 $node/qbridge.db \"SELECT s.type, s.name, c.* "
              "FROM sqlite_schema s LEFT JOIN pragma_table_xinfo(iif(s.type = 'table', s.name, "
              "'')) c ORDER BY 2, 3\" >$node.columns || exit; done && "
              "diff node.columns new.columns");
    /* The first statement of every write of format 1. */
    expect_error(1, "no such column", "sqlite3 node/qbridge.db 'SELECT last_pack FROM node'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_released_store_survives_an_interruption_at_any_step,
                               setup_directory),
        cmocka_unit_test_setup(a_large_store_survives_repeated_interruptions, setup_directory),
        cmocka_unit_test_setup(an_upgraded_store_has_the_columns_of_a_new_one, setup_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
