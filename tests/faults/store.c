/* A store that fills its disk, fails, or is copied, restored or lost (invariants 2, 9 and 10). */
#include "harness/items.h"
#include "harness/proxy.h"

static const char *const MODES[] = {"xa", "marker"};

static int set_up(void **state)
{
    setup_postgres(state);
    create_tables();
    fill_source(6);
    return 0;
}

static const char *get_unresolved_id(const char *options)
{
    return capture_output("qbridge tx list --json %s | jq -r .id", options);
}

TEST(a_full_disk_at_any_write_loses_nothing)
{
    static const char *const jobs[] = {OFFER, TAKE};
    for (size_t i = 0; i < 4; i++) {
        /* An ordinary run has each job and each commit mode once. */
        if (!is_long_run() && i % 2 != i / 2)
            continue;
        int failure_count = 0;
        for (int max_bytes = 0;; max_bytes += 33000, failure_count++) {
            expect_ok("$UNSANITIZED queue purge q");
            fill_source(6);
            expect_ok(i % 2 ? "$UNSANITIZED " OFFER : "true");
            const int status =
                run_shell("FAULT_DISK_FULL=%d qbridge-faulty %s --batch 3 --commit %s", max_bytes,
                          jobs[i % 2], MODES[i / 2]);
            if (status != 0) {
                check_exit(1, status, __FILE__, __LINE__);
                assert_true(max_bytes == 0 || strstr(get_last_stderr(), "the disk is full"));
            }
            expect_ok("qbridge tx recover");
            expect_all_resolved();
            expect_each_once(6, false);
            if (status == 0)
                break;
        }
        assert_true(failure_count > 3);
    }
}

TEST(a_failed_sync_is_never_reported_as_a_rollback)
{
    bool unknown = false;
    for (int sync = 1; sync <= 8; sync++) {
        expect_ok("qbridge queue purge q");
        fill_source(6);
        const int status =
            run_shell("FAULT_SYNC=%d qbridge-faulty " OFFER " --commit xa --json", sync);
        unknown |= status == 4;
        expect_ok("qbridge tx recover");
        expect_all_resolved();
        expect_each_once(6, false);
        if (status != 4)
            assert_int_equal(get_queue_depth("q"), status == 0 ? 6 : 0);
    }
    assert_true(unknown);
}

TEST(a_copied_store_is_rejected_until_it_is_adopted)
{
    expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty " OFFER);
    expect_ok("cp -a node copy");
    expect_error(1, "qbridge node adopt", "qbridge send q hello --node copy");
    expect_error(1, "copied", "qbridge tx recover --node copy");
    expect_ok("qbridge node adopt --new-id --node copy && qbridge send q hello --node copy");
    expect_error(4, "copied or restored", "qbridge tx recover --node copy");
    assert_int_equal(count_prepared_transactions(), 1);
    expect_ok("mv node renamed && qbridge tx recover --node renamed");
    assert_int_equal(count_prepared_transactions(), 0);
}

TEST(a_restored_backup_decides_nothing)
{
    static const char *const restores[] = {"cp backup/qbridge.db* node/", "cp -a backup/. node/",
                                           "rm -r node && cp -a backup node"};
    for (size_t i = 0; i < QB_COUNT(restores); i++) {
        fill_source(6);
        expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " OFFER " --commit marker");
        expect_ok("rm -rf backup && cp -a node backup && qbridge tx recover && %s", restores[i]);
        expect_error(1, "must be adopted before use", "qbridge tx recover");
        expect_error(4, "restored", "qbridge node adopt && qbridge tx recover");
        expect_ok("qbridge tx resolve %s --commit && qbridge tx recover", get_unresolved_id(""));
        expect_each_once(6, false);
        expect_ok("qbridge queue purge q");
    }
}

/* Simulates restoring a file system snapshot, which cannot be detected from the node's
 * directory. */
TEST(a_silently_restored_store_is_detected_by_its_last_resource)
{
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " OFFER " --commit marker");
    expect_ok("cp -a node backup && qbridge tx recover && rm node/qbridge.clock.* && cp -a "
              "backup/. node/");
    expect_error(4, "the transaction's marker is gone", "qbridge tx recover");
}

TEST(a_last_resource_at_another_address_cannot_prove_an_abort)
{
    const int port = proxy_start(get_server_port(), "committed", 2, DROP_AND_REFUSE);
    expect_exit(
        1, "DB='%s'; FAULT_AT=prepared:1 qbridge-faulty " OFFER " --commit marker; [ $? != %d ]",
        get_address_with_port(port), KILLED);
    const char *id = get_unresolved_id("");
    run_shell("$SQL -p %d -c \"SELECT 'committed'\"", port);
    expect_error(4, "could be a copy", "qbridge tx recover --db \"$DB\"");
    expect_ok("qbridge tx resolve %s --rollback --db \"$DB\"", id);
    expect_each_once(6, false);
    proxy_stop();
}

TEST(a_lost_store_is_not_replaced_silently)
{
    expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty " OFFER);
    expect_error(1, "deleted or emptied", "rm node/qbridge.db*; qbridge queue create q");
    expect_error(1, "deleted or emptied", "touch node/qbridge.db; qbridge queue create q");
    expect_error(1, "damaged", "yes | head -c 9000 >node/qbridge.db; qbridge peek q");
    expect_ok("rm -r node && qbridge queue create q");
    expect_ok("qbridge tx resolve %s --rollback --db \"$DB\"", get_unresolved_id("--db \"$DB\""));
    expect_all_resolved();
    expect_each_once(6, false);
}

TEST(resolving_against_the_decision_is_rejected_or_reported)
{
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " OFFER);
    const char *id = get_unresolved_id("");
    expect_error(1, "the recorded decision is commit", "qbridge tx resolve %s --rollback", id);
    assert_int_equal(count_prepared_transactions(), 1);
    expect_error(0, "damage", "qbridge tx resolve %s --rollback --force", id);
    expect_error(1, "no branch of transaction", "qbridge tx resolve %s --commit", id);
    expect_error(2, "not the id", "qbridge tx resolve \"x'y\" --commit");
}

#define ROLLBACK_PREPARED_SQL                                                                      \
    "SELECT format('ROLLBACK PREPARED %%L', gid) FROM pg_prepared_xacts"                           \
    " WHERE database = current_database() \\gexec"

TEST(an_offer_that_is_rolled_back_in_sql_is_reported_with_its_rows)
{
    expect_exit(KILLED, "FAULT_AT=decided:2 qbridge-faulty " OFFER " --batch 2 --limit 4");
    run_sql(ROLLBACK_PREPARED_SQL "\n");
    const char *third = capture_output("qbridge peek q --json 2>warning | jq -r .id | sed -n 3p");
    expect_ok("grep 'damage: .* 2 messages, from %s to' warning", third);
    expect_ok("qbridge " OFFER);
    expect_sql("0", "SELECT count(*) FROM src");
    expect_output("3\n4", "qbridge peek q | jq .id | sort | uniq -d");
    expect_output("for the rows from 3 to 4",
                  "qbridge peek dead-xact --subject qbridge.damage | grep -o 'for the rows.*'");
    expect_all_resolved();
}

TEST(a_take_that_is_rolled_back_in_sql_keeps_its_messages_as_dead_letters)
{
    expect_ok("qbridge send q 'not a row' && qbridge " OFFER);
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " TAKE " --batch 4");
    expect_ok("qbridge node check");
    run_sql(ROLLBACK_PREPARED_SQL "\n");
    expect_error(0, "the 3 messages that it received are in dead-xact", "qbridge " TAKE);
    assert_int_equal(get_queue_depth("dead-xact"), 4);
    expect_exit(5, "qbridge queue requeue dead-xact && qbridge " TAKE);
    expect_sql("6", "SELECT count(*) FROM dst");
    expect_output("not a row", "qbridge receive dead-xact --all");
    expect_ok("qbridge node check");
    expect_all_resolved();
}

TEST(a_job_whose_branch_is_rolled_back_externally_stops_and_reports_it)
{
    expect_ok("qbridge " OFFER);
    expect_ok("cat >undo.sql <<'END'\n" ROLLBACK_PREPARED_SQL "\nEND");
    expect_error(1, "was rolled back manually",
                 "FAULT_AT=decided:1 FAULT_DO='$PSQL -qXf undo.sql \"$DB\"' qbridge-faulty " TAKE);
    expect_ok("qbridge queue requeue dead-xact && qbridge " TAKE);
    expect_all_resolved();
    expect_each_once(6, false);
}

TEST(a_prepared_branch_survives_purge_delete_and_expiry)
{
    expect_ok("qbridge " TAKE " --commit marker && qbridge send q '{\"id\":1}' --ttl 1500ms");
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " TAKE " --commit marker");
    expect_ok("%s && sleep 1.5", get_server_command("stop"));
    expect_error(1, "a transaction holds messages", "qbridge queue delete q --force");
    assert_true(get_queue_depth("q") == 1 && get_queue_depth("dead-xact") == 0);
    expect_ok("%s", get_server_command("start"));
    assert_true(get_queue_depth("q") == 0 && get_queue_depth("dead-xact") == 0);
    expect_sql("1", "SELECT id FROM dst");
}

TEST(a_branch_in_a_dropped_database_can_be_resolved_by_force)
{
    expect_exit(KILLED, "FAULT_AT=worked:1 qbridge-faulty " OFFER);
    run_sql("\\c postgres\nDROP DATABASE %s (FORCE)", run_sql("SELECT current_database()"));
    expect_error(0, "is unresolved", "qbridge queue list");
    expect_ok("qbridge tx resolve %s --rollback --force", get_unresolved_id(""));
    expect_output("", "qbridge tx list 2>&1");
}

TEST(newer_formats_are_rejected)
{
    expect_ok("qbridge " TAKE " --commit marker");
    run_sql("UPDATE qbridge_marker SET outcome = '2 x'");
    expect_error(1, "has format 2, and needs a newer qbridge", "qbridge " OFFER " --commit marker");
    expect_error(1, "has format 3, and needs a newer qbridge",
                 "sqlite3 node/qbridge.db 'PRAGMA user_version = 3' && qbridge peek q");
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_full_disk_at_any_write_loses_nothing),
        CASE(a_failed_sync_is_never_reported_as_a_rollback),
        CASE(a_copied_store_is_rejected_until_it_is_adopted),
        CASE(a_restored_backup_decides_nothing),
        CASE(a_silently_restored_store_is_detected_by_its_last_resource),
        CASE(a_last_resource_at_another_address_cannot_prove_an_abort),
        CASE(a_lost_store_is_not_replaced_silently),
        CASE(resolving_against_the_decision_is_rejected_or_reported),
        CASE(an_offer_that_is_rolled_back_in_sql_is_reported_with_its_rows),
        CASE(a_take_that_is_rolled_back_in_sql_keeps_its_messages_as_dead_letters),
        CASE(a_job_whose_branch_is_rolled_back_externally_stops_and_reports_it),
        CASE(a_prepared_branch_survives_purge_delete_and_expiry),
        CASE(a_branch_in_a_dropped_database_can_be_resolved_by_force),
        CASE(newer_formats_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
