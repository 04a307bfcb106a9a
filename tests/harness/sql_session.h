/* Runs SQL with the client command in $SQL. */
#ifndef TESTS_SQL_SESSION_H
#define TESTS_SQL_SESSION_H

#include "harness/harness.h"

/** Runs SQL, which must succeed, and returns the rows, with "|" between cells.
 *
 * Consecutive calls share a connection to a server. SQL that may change the state of its session,
 * such as SET, BEGIN or a psql command, closes that connection and runs in a session of its own. */
const char *run_sql(const char *format, ...) QB_PRINTF(1, 2);

/** Like run_sql(), but returns NULL at an error, which get_last_sql_error() then describes. */
const char *try_sql(const char *sql);
const char *get_last_sql_error(void);

#define expect_sql(expected, ...) assert_string_equal(run_sql(__VA_ARGS__), expected)

#endif
