/* A source database at $DB and its replica at $REPLICA, for the tests of verify. */
#ifndef TESTS_VERIFY_H
#define TESTS_VERIFY_H

#include "harness/database.h"

#define VERIFY "qbridge verify --db \"$DB\" --replica \"$REPLICA\" "

typedef struct database_pair {
    server_kind source_server;
    client_kind source_client;
    server_kind replica_server;
    client_kind replica_client;
} database_pair;

/** Creates two empty databases. The source becomes current. */
void use_database_pair(database_pair pair);

/** Like run_sql(), in the replica. */
const char *run_replica_sql(const char *format, ...) QB_PRINTF(1, 2);

/** Runs verify with @p options and --json, asserts its @p exit_code, and returns its differences in
 * sorted order, such as "changed 1:note,price missing 2 schema". */
const char *list_differences(int exit_code, const char *options);

#define expect_equal(options) assert_string_equal(list_differences(0, options), "")
#define expect_differences(expected, options)                                                      \
    assert_string_equal(list_differences(1, options), expected)

#endif
