/* Support for tests that call the C API directly. */
#ifndef TESTS_API_H
#define TESTS_API_H

#include <qbridge.h>

#include "harness/database.h"

/* The test's node, its queue "q", and the main thread's last error. */
extern qbr_node *node;
extern qbr_queue *test_queue;
extern qbr_error error;

/** cmocka setup and teardown. The setup calls setup_node(), and opens `node` and `test_queue`. */
int open_node(void **state);
int close_node(void **state);

/** Opens `node` and `test_queue` again after close_node(). */
void reopen_node(void);

#define API_TEST(name) cmocka_unit_test_setup_teardown(name, open_node, close_node)

void check_status(qbr_status expected, qbr_status actual, const char *file, int line);

#define expect_status(expected, call) check_status(expected, call, __FILE__, __LINE__)
#define assert_ok(call) expect_status(QBR_OK, call)

qbr_tx *begin_test_tx(void);

/** Sends @p body to @p queue. Thread-safe if each thread passes its own @p out_error. */
qbr_status send_text(qbr_queue *queue, qbr_tx *tx, const char *body, qbr_error *out_error);

/** Sends the numbers from 1 to @p count to "q". */
void send_numbers(int count);

/** The bodies of the ready messages of @p queue, separated by spaces. */
const char *peek_bodies(const char *queue);

/** Runs @p child_main in a child process that has the node open. Unless @p crash_step is 0, the
 * child is killed at that step of the protocol. Returns whether the child was killed. */
bool is_killed_in_child(void (*child_main)(void), int crash_step);

#endif
