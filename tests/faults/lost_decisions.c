/* A store that is truncated or replaced while a decided branch is still prepared (invariant 10). */
#include "harness/items.h"

#define HALVE(file) "truncate -s $(($(stat -c %s " file ") / 2)) " file

static int set_up(void **state)
{
    setup_postgres(state);
    create_tables();
    return 0;
}

static void crash_and_damage_store(const char *damage_command)
{
    fill_source(6);
    /* The message is in the last pages of the file. */
    expect_ok("rm -rf node backup && $UNSANITIZED queue create q && $UNSANITIZED queue create "
              "other && printf %%020000d 0 | $UNSANITIZED send other && cp -a node backup");
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " OFFER " --commit xa");
    expect_ok("%s", damage_command);
}

static void roll_back_in_sql(void)
{
    assert_int_equal(count_prepared_transactions(), 1);
    run_sql("ROLLBACK PREPARED '%s'", run_sql("SELECT gid FROM pg_prepared_xacts"));
}

TEST(a_lost_decision_is_not_presumed_aborted)
{
    static const char *const damage_commands[] = {
        "truncate -s -1 node/qbridge.db-wal", /* The WAL's last record is the decision. */
        HALVE("node/qbridge.db-wal"), "rm node/qbridge.db-wal",
        "rm node/qbridge.db* && cp backup/qbridge.db* node/"};
    for (size_t i = 0; i < QB_COUNT(damage_commands); i++) {
        crash_and_damage_store(damage_commands[i]);
        expect_error(1, "older than the one last used in this directory", "qbridge " OFFER);
        expect_error(4, "recovery is incomplete",
                     "qbridge node adopt && qbridge tx recover --db \"$DB\"");
        assert_contains(get_last_stdout(), "in-doubt");
        roll_back_in_sql();
    }
}

TEST(a_truncated_store_is_rejected_unless_its_log_has_the_decision)
{
    crash_and_damage_store("truncate -s -8192 node/qbridge.db");
    expect_ok("qbridge tx recover");
    assert_int_equal(get_queue_depth("q"), 6);
    expect_all_resolved();
    expect_each_once(6, false);

    crash_and_damage_store(
        "sqlite3 node/qbridge.db 'PRAGMA wal_checkpoint' && " HALVE("node/qbridge.db"));
    expect_error(1, "damaged", "qbridge tx recover --db \"$DB\"");
    roll_back_in_sql();
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_lost_decision_is_not_presumed_aborted),
        CASE(a_truncated_store_is_rejected_unless_its_log_has_the_decision),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
