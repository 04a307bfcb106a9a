/* Data stored by a release can be opened and drained without loss. See tests/fixtures/README.md. */
#include "harness/peers.h"
#include "harness/release.h"

#include <signal.h>

#define FIXTURES "\"$SOURCE/tests/fixtures\""
#define RELEASE FIXTURES "/4b2d351"

/* The changes in each fixture's queue, then those in its change log, as printed by get_changes().
 */
static const char PENDING_CHANGES[] = "c null [4,\"queued\",4.25,\"AP8=\"]\n"
                                      "u [1,\"one\",1.25,null] [1,\"queued too\",1.25,null]\n"
                                      "c null [5,\"Zoë, \\\"quoted\\\"\",5.75,\"AP8=\"]\n"
                                      "u [5,\"Zoë, \\\"quoted\\\"\",5.75,\"AP8=\"] "
                                      "[5,null,5.75,\"AP8=\"]\n"
                                      "u [2,\"two\",null,\"AP8=\"] [6,\"two\",null,\"AP8=\"]\n"
                                      "d [3,\"\",3.75,null] null\n"
                                      "c null [3,\"again\",null,null]\n"
                                      "d [4,\"queued\",4.25,\"AP8=\"] null";

static int extract_store(void **state)
{
    setup_directory(state);
    expect_ok("tar --no-same-owner -xzf " RELEASE "/store.tar.gz");
    relocate_node("node");
    relocate_node("peer");
    return 0;
}

static pid_t start_server(const char *directory, int port)
{
    const pid_t server = start_shell(
        "exec qbridge --node %s serve --listen 127.0.0.1:%d 2>server.log", directory, port);
    wait_until("grep -q 'listening on' server.log");
    return server;
}

static void stop_server(pid_t server)
{
    kill(server, SIGTERM);
    const int status = wait_for_exit(server);
    expect_exit(status, "cat server.log >&2");
    assert_int_equal(status, 0);
}

TEST(a_released_store_keeps_its_queues_tokens_and_peers)
{
    expect_ok("qbridge node check");
    expect_output("dead-letter 1\ndead-xact 1\ndelayed 1\nimported 1\noutgoing:tokyo/forwarded 1\n"
                  "plain 1\npostponed 1\nready 70",
                  "qbridge queue list --json | jq -r 'select(.name != \"offered\" and .name != "
                  "\"taken\") | \"\\(.name) \\(.depth)\"' | sort");
    expect_output("[1048576,1024]",
                  "qbridge queue show plain --json | jq -c '[.max_bytes, .max_message_bytes]'");
    expect_output("tokyo", "qbridge peer list --json | jq -r .name");
    expect_output("reader peek,monitor rea*,plain", "qbridge token list | tr -s ' '");

    const int port = find_free_port();
    const pid_t server = start_server("node", port);
    const char *curl_command =
        format_string("curl -sS --noproxy '*' -H \"Authorization: Bearer $(<reader.token)\" "
                      "http://127.0.0.1:%d/v1/queues",
                      port);
    assert_contains(capture_output("%s/ready/messages?limit=1", curl_command),
                    "\"body\":\"urgent\"");
    assert_contains(capture_output("%s/taken/messages", curl_command), "\"code\":\"forbidden\"");
    stop_server(server);
}

TEST(a_released_store_recovers_and_drains)
{
    const int port = find_free_port();
    const pid_t server = start_server("peer", port);
    expect_ok("qbridge peer add tokyo http://127.0.0.1:%d --token-file tokyo.token", port);
    assert_int_equal(get_queue_depth("exported --node peer"), 1);
    expect_output("committed\ncommitted\nrolled-back",
                  "qbridge tx recover | awk '{print $2}' | sort");
    expect_output("", "qbridge tx list && qbridge --node peer tx list");
    assert_int_equal(get_queue_depth("exported --node peer"), 0);
    expect_output("0", "sqlite3 offer.db 'SELECT count(*) FROM item'");
    expect_output("0", "sqlite3 take.db 'SELECT count(*) FROM item'");

    expect_ok("xargs -n 1 qbridge receive --all --json >received.jsonl <<<'delayed ready plain "
              "offered taken imported dead-xact dead-letter'");
    /* A later version may print more members, but every released member keeps its value. */
    expect_output("79", "wc -l <received.jsonl");
    expect_output("", "jq -nc --slurpfile expected " RELEASE "/messages.jsonl --slurpfile actual "
                      "received.jsonl '[$expected, $actual] | transpose[] | select(.[1] * .[0] != "
                      ".[1])'");
    expect_exit(3, "qbridge receive postponed");
    assert_int_equal(get_queue_depth("postponed"), 1);

    expect_output("[\"toys.boats\",\"forwarded\"]",
                  "qbridge forward >&2 && qbridge --node peer receive forwarded --json | "
                  "jq -c '[.subject, .body]'");
    expect_ok("qbridge node check");
    stop_server(server);
}

/* Loads the dump named @p name, and sets $QUEUE to the queue of its sync. */
static void restore_sync(server_kind server, const char *name)
{
    expect_ok("tar --no-same-owner -xzf " RELEASE "/sync_node.tar.gz");
    relocate_node("node");
    use_new_database(server, server == POSTGRES ? LIBPQ : ODBC);
    if (server == MARIADB) {
        /* The triggers and the capture contain the database's name. */
        run_sql("DROP DATABASE IF EXISTS fixture; CREATE DATABASE fixture");
        setenv("DB", capture_output("echo \"${DB%%/*}/fixture\""), 1);
        setenv("SQL", capture_output("echo \"${SQL%% *} fixture\""), 1);
    }
    expect_ok("$SQL <" RELEASE "/%s.sql", name);
    setenv("QUEUE", name, 1);
}

/* Runs the sync, and returns the operation and the row images of each change in its queue. */
static const char *get_changes(void)
{
    expect_ok("qbridge sync --db \"$DB\" --table item --to $QUEUE --commit marker");
    return capture_output(
        "$UNSANITIZED peek $QUEUE | jq -r 'def row: (if . then [.id, .note, .price, .image] "
        "else . end) | tojson; \"\\(.op) \\(.before | row) \\(.after | row)\"'");
}

static void expect_apply_matches_source(const char *row_count)
{
    expect_ok("qbridge take --apply --from $QUEUE --db \"$DB\" --table replica --commit marker");
    expect_sql(row_count, "SELECT count(*) FROM replica");
    expect_sql(row_count, "SELECT count(*) FROM item");
    expect_sql("", "SELECT id FROM (SELECT * FROM item EXCEPT SELECT * FROM replica) AS missing");
    assert_int_equal(get_queue_depth("$QUEUE"), 0);
}

static void expect_later_changes_are_captured(void)
{
    run_sql(
        "INSERT INTO item (id, note) VALUES (7, 'later'); UPDATE item SET price = 7.25 WHERE id = "
        "7;"
        "DELETE FROM item WHERE id = 3");
    assert_string_equal(get_changes(), "c null [7,\"later\",null,null]\n"
                                       "u [7,\"later\",null,null] [7,\"later\",7.25,null]\n"
                                       "d [3,\"again\",null,null] null");
    expect_apply_matches_source("4");
    expect_all_resolved();
}

/* As after an upgrade in place: each pending change is sent once, and nothing else is. */
static void check_upgraded_sync(server_kind server, const char *name)
{
    restore_sync(server, name);
    if (server != SQLITE)
        expect_ok("$SQL <" FIXTURES "/%s_stamp.sql", name);
    const char *marker_identity =
        run_sql("SELECT outcome FROM qbridge_marker WHERE run = 'format'");
    assert_string_equal(get_changes(), PENDING_CHANGES);
    expect_apply_matches_source("4");
    expect_later_changes_are_captured();
    expect_sql(marker_identity, "SELECT outcome FROM qbridge_marker WHERE run = 'format'");
}

/* As after a dump and restore: the pending changes precede a truncation and a new snapshot. */
static void check_restored_sync(server_kind server, const char *name)
{
    restore_sync(server, name);
    const char *changes = get_changes();
    const char *expected = format_string("%s\nt null null\nr null [1,", PENDING_CHANGES);
    assert_string_equal(format_string("%.*s", (int)strlen(expected), changes), expected);
    expect_apply_matches_source("4");
    expect_later_changes_are_captured();
}

TEST(an_upgraded_postgresql_sync_sends_each_change_once)
{
    check_upgraded_sync(POSTGRES, "postgresql");
}

TEST(an_upgraded_mariadb_sync_sends_each_change_once)
{
    check_upgraded_sync(MARIADB, "mariadb");
}

TEST(an_upgraded_sqlite_sync_sends_each_change_once)
{
    check_upgraded_sync(SQLITE, "sqlite");
}

TEST(a_restored_postgresql_sync_sends_its_pending_changes_first)
{
    check_restored_sync(POSTGRES, "postgresql");
}

TEST(a_restored_mariadb_sync_sends_its_pending_changes_first)
{
    check_restored_sync(MARIADB, "mariadb");
}

#define SYNC_TEST(name) cmocka_unit_test_setup(name, setup_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_released_store_keeps_its_queues_tokens_and_peers, extract_store),
        cmocka_unit_test_setup(a_released_store_recovers_and_drains, extract_store),
        SYNC_TEST(an_upgraded_postgresql_sync_sends_each_change_once),
        SYNC_TEST(an_upgraded_mariadb_sync_sends_each_change_once),
        SYNC_TEST(an_upgraded_sqlite_sync_sends_each_change_once),
        SYNC_TEST(a_restored_postgresql_sync_sends_its_pending_changes_first),
        SYNC_TEST(a_restored_mariadb_sync_sends_its_pending_changes_first),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
