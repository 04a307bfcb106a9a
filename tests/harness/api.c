#include "harness/api.h"

#include <unistd.h>

qbr_node *node;
qbr_queue *test_queue;
qbr_error error;

void check_status(qbr_status expected, qbr_status actual, const char *file, int line)
{
    if (actual == expected)
        return;
    print_error("the status is %d, not %d; the last error was: %s\n", actual, expected,
                error.message);
    _fail(file, line);
}

void reopen_node(void)
{
    assert_ok(qbr_node_open(&node, nullptr, QBR_NODE_EXISTING, &error));
    assert_ok(qbr_queue_open(&test_queue, node, "q", &error));
}

int open_node(void **state)
{
    setup_node(state);
    reopen_node();
    return 0;
}

int close_node(void **state)
{
    (void)state;
    qbr_queue_close(test_queue);
    qbr_node_close(node);
    test_queue = nullptr;
    node = nullptr;
    return 0;
}

qbr_tx *begin_test_tx(void)
{
    qbr_tx *tx = nullptr;
    assert_ok(qbr_tx_begin(&tx, node, &error));
    return tx;
}

qbr_status send_text(qbr_queue *queue, qbr_tx *tx, const char *body, qbr_error *out_error)
{
    qbr_message *message = nullptr;
    qbr_status status = qbr_message_new(&message, out_error);
    if (status == QBR_OK) {
        qbr_message_set_body(message, body, strlen(body));
        status = qbr_queue_send(queue, tx, message, out_error);
    }
    qbr_message_free(message);
    return status;
}

void send_numbers(int count)
{
    qbr_tx *tx = begin_test_tx();
    for (int i = 1; i <= count; i++)
        assert_ok(send_text(test_queue, tx, format_string("%d", i), &error));
    assert_ok(qbr_tx_commit(tx, &error));
}

const char *peek_bodies(const char *queue)
{
    return capture_output("$UNSANITIZED peek %s | paste -sd ' '", queue);
}

bool is_killed_in_child(void (*child_main)(void), int crash_step)
{
    close_node(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("FAULT_AT", format_string("%d", crash_step), 1);
        reopen_node();
        child_main();
        close_node(nullptr);
        _exit(0);
    }
    const int status = wait_for_exit(child);
    reopen_node();
    if (status != KILLED)
        assert_int_equal(status, 0);
    return status == KILLED;
}
