#include <stdio.h>

#include "connectors/suite.h"
#include "harness/cases.h"

suite_setting suite;

int suite_setup(void **state)
{
    setup_node(state);
    use_new_database(suite.server, suite.client);
    setenv("COMMIT", format_string("--commit %s", suite.commit), 1);
    create_tables();
    return 0;
}

/* Every combination runs the commit protocol's tests. Outside a long run, one that differs from a
 * primary combination only in its commit mode omits the groups that test the driver and dialect. */
static int run_groups(void)
{
    const bool is_driver_covered =
        !suite.is_primary && (suite.client == LIBPQ || suite.client == ODBC);
    int failure_count = 0;
    if (suite.client == POOLED_LIBPQ)
        return run_value_tests() + run_crash_tests();
    /* libpq with a marker is what an unconfigured PostgreSQL gets. */
    if (!is_driver_covered || suite.client == LIBPQ)
        failure_count += run_move_tests();
    if (!is_driver_covered)
        failure_count += run_value_tests();
    /* SQLite has no network connection or server that could fail. */
    if (suite.server != SQLITE)
        failure_count += run_lost_reply_tests();
    return failure_count + run_crash_tests();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        server_kind xa_server, marker_server;
        client_kind client;
    } connectors[] = {
        {"libpq", POSTGRES, DEFAULT_CONFIG_POSTGRES, LIBPQ},
        {"pgbouncer", POSTGRES, DEFAULT_CONFIG_POSTGRES, POOLED_LIBPQ},
        {"postgres", POSTGRES, DEFAULT_CONFIG_POSTGRES, ODBC},
        {"mariadb", MARIADB, MARIADB, ODBC},
        {"sqlite", SQLITE, SQLITE, ODBC},
        {"generic-postgres", POSTGRES, DEFAULT_CONFIG_POSTGRES, GENERIC_ODBC},
        {"generic-mariadb", MARIADB, MARIADB, GENERIC_ODBC},
        {"generic-sqlite", SQLITE, SQLITE, GENERIC_ODBC},
    };
    for (size_t i = 0; i < QB_COUNT(connectors) && argc >= 3; i++) {
        if (strcmp(argv[1], connectors[i].name) != 0)
            continue;
        suite = (suite_setting){strcmp(argv[2], "xa") == 0 ? connectors[i].xa_server
                                                           : connectors[i].marker_server,
                                connectors[i].client, argv[2], is_long_run()};
        suite.is_primary |= suite.server == MARIADB && suite.client == ODBC && getenv("MYSQLD");
        suite.is_primary |=
            suite.client <= ODBC &&
            (suite.server == SQLITE ||
             strcmp(argv[2], strcmp(argv[1], "postgres") == 0 ? "marker" : "xa") == 0);
        select_cases(argv[3]);
        return run_groups();
    }
    fputs("usage: connector_suite CONNECTOR xa|marker [PATTERN | --list]\n", stderr);
    return 2;
}
