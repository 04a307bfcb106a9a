/* The connector suite: the same tests for every connector and commit mode. Only the SQL that sets
 * a case up may depend on the database. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include "harness/items.h"

typedef struct suite_setting {
    server_kind server;
    client_kind client;
    const char *commit; /* "xa" or "marker". The shell has "--commit ..." in $COMMIT. */
    /* Whether to run the slowest cases. True for one combination of each server and driver, and in
     * a long run for every combination. */
    bool is_primary;
} suite_setting;

extern suite_setting suite;

/** A cmocka setup: a node, a database, and the tables of items.h. */
int suite_setup(void **state);

int run_move_tests(void);
int run_value_tests(void);
int run_crash_tests(void);
int run_lost_reply_tests(void);

#define SUITE_TEST(name) cmocka_unit_test_setup(name, suite_setup)

#endif
