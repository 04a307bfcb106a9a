/* Steps that the tests of unusual schemas and roles share. */
#ifndef TESTS_SCENARIOS_H
#define TESTS_SCENARIOS_H

#include "harness/database.h"

/** Sends a message to "q" for each of @p bodies, which are separated by spaces. */
void send_lines(const char *bodies);

/** Asserts that there is exactly one dead letter and that its text mentions @p reason, and removes
 * the dead letter. */
void expect_dead_letter(const char *reason);

/** Creates a user with no privileges on the current server, and makes $DB log in as that user.
 * run_sql() still runs as the superuser. Returns the user's name. */
const char *use_new_user(void);

#endif
