/* What test programs share: servers, and files that are slow to build.
 *
 * Under CTest, $TEST_FIXTURE is the directory that the "fixture" script created for the whole run.
 * A program that runs without CTest creates its own directory, which is removed at exit. */
#ifndef TESTS_FIXTURE_H
#define TESTS_FIXTURE_H

#include "harness/harness.h"

enum {
    FIXTURE_PATH_SIZE = 256
};

/** Locks an unused server directory, named @p prefix and an index, until the program exits, and
 * writes its path to @p directory. The directory holds the server that its previous user left
 * running, or does not exist. */
void lock_server_directory(const char *prefix, char directory[static FIXTURE_PATH_SIZE]);

/** Returns the shared directory @p name. The first call of a run creates the directory, and runs
 * the shell command @p build_command there. Tests must not modify the directory. */
const char *get_shared_directory(const char *name, const char *build_command);

#endif
