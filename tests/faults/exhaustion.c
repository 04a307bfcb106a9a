/* A node without disk space or file descriptors. */
#include <signal.h>

#include "harness/peers.h"

/* The command, with its node on a disk of 32 MiB. */
#define ON_SMALL_DISK "LD_PRELOAD=$(dirname \"$(command -v qbridge)\")/small-disk.so $UNSANITIZED "
#define FILL_DISK "truncate -s +$((SMALL_DISK_BYTES - $(cat node/* | wc -c))) node/other-file"

/* Sends until a message is refused, and returns the queue's depth. */
static long fill_queue(void)
{
    expect_error(1, "is full",
                 "for first in $(seq 1 3000 300000); do seq -f '{\"id\":%%g,\"note\":\"%0200d\"}' "
                 "$first $((first + 2999)) | " ON_SMALL_DISK "send q --lines || exit; done",
                 0);
    assert_contains(get_last_stderr(), "reserved for draining");
    return strtol(capture_output(ON_SMALL_DISK "queue show q --json | jq .depth"), nullptr, 10);
}

static int setup_small_disk(void **state)
{
    setup_directory(state);
    setenv("SMALL_DISK", format_string("%s/node", capture_output("pwd -P")), 1);
    setenv("SMALL_DISK_BYTES", "33554432", 1);
    expect_ok(ON_SMALL_DISK "queue create q");
    return 0;
}

TEST(a_full_disk_is_drained_and_then_accepts_messages)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, note text)");
    const long depth = fill_queue();
    assert_true(depth > 90000);
    assert_contains(capture_output(ON_SMALL_DISK "doctor"), "new messages are refused");
    expect_ok(FILL_DISK);
    expect_error(1, "is full", ON_SMALL_DISK "send q x");
    expect_ok(FILL_DISK " && " ON_SMALL_DISK "take --from q --db \"$DB\" --table t");
    expect_sql(format_string("%ld", depth), "SELECT count(*) FROM t");
    expect_ok(ON_SMALL_DISK "send q x && " ON_SMALL_DISK "node check");
}

TEST(a_full_disk_lets_a_server_start_and_a_queue_be_deleted)
{
    const int port = find_free_port();
    expect_ok(ON_SMALL_DISK "token create monitor --allow monitor >token");
    fill_queue();
    expect_ok(FILL_DISK);
    const pid_t server = start_shell("exec env " ON_SMALL_DISK "serve --listen 127.0.0.1:%d", port);
    wait_until("curl -sS --noproxy '*' -H \"Authorization: Bearer $(<token)\" "
               "http://127.0.0.1:%d/healthz | grep 'disk is nearly full'",
               port);
    expect_ok(ON_SMALL_DISK "tx recover && " ON_SMALL_DISK "queue delete q --force");
    kill(server, SIGTERM);
    assert_int_equal(wait_for_exit(server), 0);
}

TEST(a_history_gives_way_to_new_messages)
{
    expect_ok(ON_SMALL_DISK "queue set q --retain 7d && for first in $(seq 1 10000 200000); do "
                            "seq -f %%0200g $first $((first + 9999)) | " ON_SMALL_DISK
                            "send q --lines && " ON_SMALL_DISK
                            "receive q --all >/dev/null || exit; done");
    assert_contains(get_last_stderr(), "oldest retained messages are discarded");
    expect_ok(ON_SMALL_DISK "replay q --since 1h --dry-run --json");
    assert_contains(get_last_stderr(), "before its history starts");
    assert_in_range(
        strtol(strstr(get_last_stdout(), "would_move") + strlen("would_move\":"), nullptr, 10),
        50000, 150000);
    expect_ok("head -c 8M /dev/zero | " ON_SMALL_DISK "send q && " ON_SMALL_DISK "node check");
}

TEST(messages_expire_on_a_full_disk)
{
    expect_ok("seq -f %%0200g 30000 | " ON_SMALL_DISK "send q --lines --ttl 1ms && " FILL_DISK);
    expect_exit(3, ON_SMALL_DISK "receive q");
    expect_output("30000", ON_SMALL_DISK "receive dead-xact --all | wc -l");
}

TEST(a_server_without_file_descriptors_says_so_and_recovers)
{
    const int port = find_free_port();
    const pid_t server =
        start_shell("ulimit -n 32; exec qbridge serve --listen 127.0.0.1:%d 2>server.log", port);
    wait_until("grep -q 'listening on' server.log");
    const pid_t clients = start_shell(
        "for _ in {1..40}; do exec {fd}<>/dev/tcp/127.0.0.1/%d; done; exec sleep 100", port);
    wait_until("grep 'cannot accept connections.*Too many open files' server.log");
    kill(clients, SIGKILL);
    wait_for_exit(clients);
    wait_until("curl -sSf --noproxy '*' http://127.0.0.1:%d/", port);
    expect_output("1", "grep -c 'cannot accept' server.log");
    kill(server, SIGTERM);
    assert_int_equal(wait_for_exit(server), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_full_disk_is_drained_and_then_accepts_messages, setup_small_disk),
        cmocka_unit_test_setup(a_full_disk_lets_a_server_start_and_a_queue_be_deleted,
                               setup_small_disk),
        cmocka_unit_test_setup(a_history_gives_way_to_new_messages, setup_small_disk),
        cmocka_unit_test_setup(messages_expire_on_a_full_disk, setup_small_disk),
        cmocka_unit_test_setup(a_server_without_file_descriptors_says_so_and_recovers, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
