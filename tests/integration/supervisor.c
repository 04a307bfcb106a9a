/* The jobs that "serve" supervises, and qbridge.ini. */
#include "harness/items.h"
#include "harness/peers.h"

#include <signal.h>
#include <stdio.h>

#define STORE "sqlite3 -cmd '.timeout 5000' east/qbridge.db "

static void write_config(const char *lines)
{
    FILE *file = fopen("east/qbridge.ini", "we");
    assert_non_null(file);
    fputs(lines, file);
    assert_int_equal(fclose(file), 0);
}

TEST(a_wrong_configuration_is_refused_with_its_file_and_line)
{
    static const char *const cases[][2] = {
        {"listen = 127.0.0.1:1\n", ":1: a key must follow a section"},
        {"[serve]\n\nlisten = nowhere\n", ":1: invalid listen address"},
        {"[serve]\n[serve]\n", ":2: duplicate section [serve]: the first is on line 1"},
        {"# note\n[purge x]\n", ":2: a section is"},
        {"[move a]\nfrom = q\nto\n", ":3: the line is not"},
        {"[move a\nfrom = q\n", ":1: the line is not"},
        {"[move a]\nfrom = q\nform = r\n", ":3: move has no option \"form\""},
        {"[move a]\nbatch = many\n", ":2: --batch needs a positive integer"},
        {"[move a]\nfrom = q\nFROM = q\n", ":3: --from is specified twice"},
        {"[move a]\n[take A]\n", ":2: duplicate job \"A\": the first is on line 1"},
        {"\n[move a]\n", ":2: job \"a\": move needs --from"},
        {"[move a]\nfrom = q\nto = absent\n", ":1: job \"a\": queue \"absent\" does not exist"},
        {"[offer a]\ndb = sqlite:x\ntable = t\nto = q\n", ":1: job \"a\": an offer needs either"},
        {"[offer a]\nat = 25:00\n", ":2: \"at\" needs a time of day"},
        {"[offer a]\nat = 23:00\nevery = 1h\n", ":3: job \"a\" has more than one"},
        {"[offer a]\nall = perhaps\n", ":2: \"all\" needs yes or no"},
        {"[offer a]\natomic = yes\n", ":1: job \"a\" is not continuous"},
        {"[offer a]\nwhere = note <> 'a ; b'\n", ":2: a semicolon after a space"},
        {"[offer a]\nwhere = \"id > 1\"\n",
         ":2: write the SQL of \"where\" without enclosing quotes"},
        {"[process a]\nqueue = q\n", ":1: process needs the key \"run\""},
        {"[process a]\nrun = cat > out\n", ":2: \"run\" has syntax that needs a shell"},
        {"[process a]\nrun = echo $(())\n", ":2: \"run\" has syntax that needs a shell"},
        {"[process a]\nqueue = q\nrun = ./absent\n",
         ":1: job \"a\": cannot find an executable program"},
        {"\xff\xfe[", " is UTF-16"},
    };
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        write_config(cases[i][0]);
        expect_error(2, format_string("qbridge.ini%s", cases[i][1]), ON_PEER "serve --check");
    }
    expect_error(2, "cannot read absent.ini", ON_PEER "serve --config absent.ini");
}

TEST(jobs_run_continuously_or_at_intervals_and_restart_after_a_crash)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    create_tables();
    fill_source(5);
    expect_ok(RELEASE_ON_PEER "queue create mail");
    /* With a BOM, CRLF, comments and mixed case, as an editor might save the file. */
    write_config(format_string(
        "\xef\xbb\xbf; Jobs\r\n[Offer out]\r\n  DB = %s?password=hush\r\n  table = src ; the "
        "list\r\n\r\n  where = id > 0%300s AND id < 99\r\n  to = q\r\n  every = 100ms\r\n"
        "[take in]\nfrom = q\ndb = %s\ntable: dst\nretry_for = 1h\n"
        "[process post]\nqueue = mail\nrun = sh -c 'cat >>\"post box\"'\n"
        "[watch alarm]\nqueue = dead-xact\nabove = 0\nrun = touch alarmed",
        getenv("DB"), "", getenv("DB")));
    const pid_t server = start_peer_server();
    wait_until("[ $($SQL <<<'SELECT count(*) FROM dst') = 5 ]");
    expect_ok("kill -KILL $(pgrep -P %d -f 'supervised-job in$')", server);
    run_sql("INSERT INTO src VALUES (6, 'late')");
    wait_until("[ $($SQL <<<'SELECT count(*) FROM dst') = 6 ]");
    expect_ok(RELEASE_ON_PEER "send mail hello && " RELEASE_ON_PEER "send q 'not a row'");
    wait_until("grep hello 'east/post box' && test -e east/alarmed");
    expect_ok(
        "grep 'job in: the job was terminated by signal 9' east.log && grep 'job out: moved 5 "
        "rows' east.log");
    expect_exit(1, "grep -r hush east.log east/qbridge.db* || ps -o args --ppid %d | grep hush",
                server);

    const char *children = capture_output("pgrep -d , -P %d", server);
    kill(server, SIGKILL);
    wait_for_exit(server);
    wait_until("! ps -o stat= -p %s | grep -v Z", children);
}

TEST(a_daily_run_that_was_missed_happens_once)
{
    expect_ok(RELEASE_ON_PEER "queue create r && seq 9 | " RELEASE_ON_PEER "send q --lines");
    const char *const lines = "[move nightly]\nfrom = q\nto = r\nlimit = 1\nat = ";
    write_config(format_string("%s%s", lines, capture_output("date -d '-1 hour' +%%H:%%M")));
    start_peer_server();
    wait_until("[ $(" STORE "'SELECT count(*) FROM job') = 1 ]");
    stop_peer_server();
    assert_int_equal(get_peer_queue_depth("r"), 0);

    expect_ok(STORE "'UPDATE job SET covered_to = covered_to - 3 * 86400000'");
    for (int start_count = 0; start_count < 2; start_count++) {
        start_peer_server();
        wait_until("[ $(" STORE "'SELECT succeeded_at FROM job') -gt 0 ]");
        expect_ok("sleep 0.5");
        stop_peer_server();
        assert_int_equal(get_peer_queue_depth("r"), 1);
    }
    write_config(format_string("%s%s", lines, capture_output("date -d '+2 seconds' +%%T")));
    start_peer_server();
    wait_until("[ $(" RELEASE_ON_PEER "peek r | wc -l) = 2 ]");
    stop_peer_server();
}

TEST(a_scheduled_export_that_crashes_after_its_commit_is_not_repeated)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)");
    write_config(format_string("[offer e]\ndb = %s\ntable = t\nall = yes\nkeep = yes\nto = q\n"
                               "every = 1h\n",
                               getenv("DB")));
    start_peer_server_with("env FAULT_AT=exported:1 qbridge-faulty", "");
    wait_until("grep 'terminated by signal 9' east.log");
    stop_peer_server();
    run_sql("INSERT INTO t VALUES (2)");
    start_peer_server();
    wait_until("[ $(" STORE "'SELECT succeeded_at FROM job') -gt 0 ]");
    stop_peer_server();
    assert_int_equal(get_peer_queue_depth("q"), 1);

    expect_ok(STORE "'UPDATE job SET covered_to = covered_to - 3600000'");
    start_peer_server();
    wait_until("[ $(" RELEASE_ON_PEER "peek q | wc -l) = 3 ]");
    stop_peer_server();
}

TEST(a_reload_changes_only_what_changed_and_a_failed_one_nothing)
{
    const char *const unchanged_section =
        "[move kept]\nfrom = 'q'\nto = r # onward\nsubject = \"a\"\n";
    expect_ok(RELEASE_ON_PEER "queue create r && " RELEASE_ON_PEER "queue create s");
    write_config(format_string(
        "%s[move changed]\nfrom = q\nto = r\nsubject = b\n[move dropped]\nfrom = s\nto = r\n",
        unchanged_section));
    const pid_t server = start_peer_server();
    wait_until("[ $(pgrep -c -P %d) = 3 ]", server);
    const char *unchanged_pid = capture_output("pgrep -P %d -f 'job kept'", server);

    write_config("[move kept]\nfrom = q\nto = typo\n");
    kill(server, SIGHUP);
    wait_until("grep 'previous configuration remains active: .*qbridge.ini:1: job \"kept\": queue "
               "\"typo\"' east.log");
    expect_ok(CURL "-f $API/queues/q/messages?subject=b -d old");
    wait_until(RELEASE_ON_PEER "peek r | grep old");

    const char *stopped_pids =
        capture_output("pgrep -d , -P %d -f 'job (changed|dropped)'", server);
    write_config(
        format_string("%s[move changed]\nfrom = q\nto = s\nsubject = b\n", unchanged_section));
    kill(server, SIGHUP);
    wait_until("grep 'reloaded.*2 supervised jobs' east.log && ! ps -p %s", stopped_pids);
    expect_ok(CURL "-f $API/queues/q/messages?subject=b -d new");
    wait_until(RELEASE_ON_PEER "peek s | grep new");
    expect_ok(CURL "-f $API/queues/q/messages?subject=a -d kept");
    wait_until(RELEASE_ON_PEER "peek r | grep kept");
    expect_output(unchanged_pid, "pgrep -P %d -f 'job kept'", server);
    stop_peer_server();
    expect_exit(1, "ps -p %s", unchanged_pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_wrong_configuration_is_refused_with_its_file_and_line,
                               setup_offline_peer),
        cmocka_unit_test_setup(jobs_run_continuously_or_at_intervals_and_restart_after_a_crash,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_daily_run_that_was_missed_happens_once, setup_offline_peer),
        cmocka_unit_test_setup(a_scheduled_export_that_crashes_after_its_commit_is_not_repeated,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_reload_changes_only_what_changed_and_a_failed_one_nothing,
                               setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
