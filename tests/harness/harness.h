/* Common test support: cmocka, a scratch directory, and a shell.
 *
 * Commands run in bash, in the test's own directory. The programs under test and tests/scripts are
 * on the PATH. These variables are set: $QBRIDGE_NODE, $SOURCE (the project), $UNSANITIZED (the
 * command without sanitizers), $REPEATED_FAULTY (qbridge-faulty for a crash at each step in turn,
 * which has sanitizers only in a long run), $TEST_TIMEOUT_SCALE, and once a database is in use, $DB
 * and $SQL. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

#include <cmocka.h>

#include "base/buffer.h"

enum {
    KILLED = 128 + 9,
    /* The stride of a crash test that samples the protocol's steps. The stride is coprime with the
     * four or five steps of a batch, so three batches still cover each kind of step. */
    SAMPLED_STEP_STRIDE = 3
};

/** An extended regular expression for a sanitizer's report. Excludes the warning "LeakSanitizer may
 * hang", which a signal can cause in a process that is exiting. The leak check still runs. */
#define SANITIZER_REPORT "Sanitizer($|[^ ]| [^m])|runtime error"

/** A cmocka setup that gives the test an empty directory, where no node exists yet. */
int setup_directory(void **state);

/** A cmocka setup: setup_directory(), and a node that has the queue "q". */
int setup_node(void **state);

/** Whether this is "tests/run --long", where every campaign has its full size. */
bool is_long_run(void);

/** Sets whether ASan reports from commands are symbolized. In a long run they always are. */
void set_asan_symbolize(bool enabled);

/** Multiplies @p timeout by $TEST_TIMEOUT_SCALE, a positive integer whose default is 1. */
int64_t scale_timeout(int64_t timeout);

/** The number of calls of setup_directory() so far, which identifies the current case. */
unsigned get_case_number(void);

/** The temporary directory of this test program. */
const char *get_scratch_root(void);

/** Returns a formatted string that is valid until the next test begins. */
const char *format_string(const char *format, ...) QB_PRINTF(1, 2);
const char *vformat_string(const char *format, va_list arguments) QB_PRINTF(1, 0);

/** Returns the file's content without the last newline, valid until the next test begins. */
const char *read_text_file(const char *path);

/** Runs a command, and returns its exit status, or 128 plus the number of a fatal signal. */
int run_shell(const char *format, ...) QB_PRINTF(1, 2);

/** Runs a command that must succeed, and returns its output without the last newline. */
const char *capture_output(const char *format, ...) QB_PRINTF(1, 2);

/** The last command's standard output and standard error, without the last newline. */
const char *get_last_stdout(void);
const char *get_last_stderr(void);

/** Starts a command in a process group of its own. Use "exec" to signal a program directly. */
pid_t start_shell(const char *format, ...) QB_PRINTF(1, 2);
int wait_for_exit(pid_t pid);

/** Repeats a command until success, and fails the test after 30 scaled seconds. */
void wait_until(const char *format, ...) QB_PRINTF(1, 2);

void check_exit(int expected, int actual, const char *file, int line);
void check_contains(const char *haystack, const char *needle, const char *file, int line);

#define expect_exit(status, ...) check_exit(status, run_shell(__VA_ARGS__), __FILE__, __LINE__)
#define expect_ok(...) expect_exit(0, __VA_ARGS__)
#define expect_output(expected, ...)                                                               \
    (expect_ok(__VA_ARGS__), assert_string_equal(get_last_stdout(), expected))
#define assert_contains(haystack, needle) check_contains(haystack, needle, __FILE__, __LINE__)

/** Asserts that the command exits with @p status and that its standard error contains
 * @p substring. */
#define expect_error(status, substring, ...)                                                       \
    (expect_exit(status, __VA_ARGS__), assert_contains(get_last_stderr(), substring))

/** The depth of @p queue. */
long get_queue_depth(const char *queue);

/** The next pseudorandom number from @p seed, below @p bound. */
uint32_t random_below(uint64_t *seed, uint32_t bound);

/** Declares a test, whose state is not used. */
#define TEST(name) static void name([[maybe_unused]] void **state)

#endif
