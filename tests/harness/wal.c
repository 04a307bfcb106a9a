#include "harness/wal.h"

#include <signal.h>

int setup_logical_postgres(void **state)
{
    const int status = setup_node(state);
    use_new_database(LOGICAL_POSTGRES, LIBPQ);
    return status;
}

int setup_wal_sync(void **state)
{
    const int status = setup_logical_postgres(state);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, note text);"
            "CREATE TABLE copy (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    expect_ok("$UNSANITIZED sync --capture wal --db \"$DB\" --to q --table t &&"
              " $UNSANITIZED take --apply --db \"$DB\" --from q --table copy");
    return status;
}

void expect_warning_and_replica(const char *warning, const char *operations)
{
    expect_error(0, warning, SYNC "t");
    expect_replica("t", operations);
}

pid_t start_wal_follower(const char *options)
{
    const pid_t job = start_shell("exec " WAL_SYNC "t --follow %s 2>log", options);
    wait_until("$SQL <<<\"SELECT 1 FROM pg_stat_replication WHERE state = 'streaming' AND"
               " starts_with(application_name, 'qbridge')\" | grep .");
    return job;
}

void stop_wal_follower(pid_t job)
{
    kill(job, SIGTERM);
    if (wait_for_exit(job) != 0)
        fail_msg("%s", read_text_file("log"));
}

const char *get_standby_command(const char *action)
{
    return format_string("\"$SOURCE/tests/harness/standby\" %s '%s'", action,
                         get_server_directory());
}

const char *get_publication_name(void)
{
    return run_sql("SELECT pubname FROM pg_publication WHERE starts_with(pubname, 'qbridge_wal_')");
}
