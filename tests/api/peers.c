/* A server and its peer in one process. */

#include "harness/api.h"

static qbr_node *peer_node;
static qbr_server *server;
static qbr_queue *remote_queue;     /* The peer's queue, opened through `node`. */
static qbr_queue *peer_local_queue; /* The same queue, opened on `peer_node`. */

static int open_nodes(void **state)
{
    qbr_server_options options = QBR_SERVER_OPTIONS_INIT;
    qbr_peer peer = QBR_PEER_INIT;
    char token[QBR_TOKEN_SIZE];
    open_node(state);
    options.listen = "127.0.0.1:0";
    assert_ok(qbr_node_open(&peer_node, "east", QBR_NODE_CREATE, &error));
    assert_ok(qbr_queue_create(peer_node, "q", nullptr, &error));
    assert_ok(qbr_queue_open(&peer_local_queue, peer_node, "q", &error));
    assert_ok(qbr_token_create(token, peer_node, "west", QBR_MAY_SEND | QBR_MAY_RECEIVE, nullptr,
                               &error));
    assert_ok(qbr_server_start(&server, peer_node, &options, &error));
    expect_ok("echo %s >token", token);
    peer.name = "east";
    peer.url = qbr_server_url(server);
    peer.token_file = "token";
    assert_ok(qbr_peer_add(node, &peer, &error));
    assert_ok(qbr_queue_open(&remote_queue, node, "east/q", &error));
    return 0;
}

static int close_nodes(void **state)
{
    qbr_server_stop(server);
    qbr_queue_close(remote_queue);
    qbr_queue_close(peer_local_queue);
    qbr_node_close(peer_node);
    return close_node(state);
}

static void send_to_peer(int count)
{
    const qbr_move_options options = {.size = sizeof options, .job = QBR_FORWARD, .batch = 20};
    qbr_move *move = nullptr;
    qbr_tx *tx = begin_test_tx();
    for (int i = 1; i <= count; i++)
        assert_ok(send_text(remote_queue, tx, format_string("%d", i), &error));
    assert_ok(qbr_tx_commit(tx, &error));
    assert_ok(qbr_move_new(&move, node, &options, &error));
    assert_ok(qbr_move_run(move, &error));
    assert_int_equal(qbr_move_progress(move)->moved, count);
    qbr_move_free(move);
}

TEST(receives_from_a_peer_commit_or_roll_back_with_the_transaction)
{
    send_to_peer(3);
    for (int commits = 0; commits < 2; commits++) {
        qbr_tx *tx = begin_test_tx();
        for (int i = 0; i < 2; i++) {
            qbr_message *message = nullptr;
            assert_ok(qbr_queue_receive(&message, remote_queue, tx, nullptr, QBR_NO_WAIT, &error));
            assert_ok(qbr_queue_send(test_queue, tx, message, &error));
            qbr_message_free(message);
        }
        assert_string_equal(peek_bodies("east/q"), "3");
        if (commits)
            assert_ok(qbr_tx_commit(tx, &error));
        else
            qbr_tx_rollback(tx);
        assert_string_equal(peek_bodies("east/q"), commits ? "3" : "1 2 3");
        assert_string_equal(peek_bodies("q"), commits ? "1 2" : "");
    }
}

static qbr_outcome copy_to_local_queue(void *worker, const qbr_message *message, qbr_tx *tx,
                                       qbr_error *reason)
{
    (void)worker;
    return send_text(test_queue, tx, qbr_message_body(message, nullptr), reason) == QBR_OK
               ? QBR_OUTCOME_COMMIT
               : QBR_OUTCOME_STOP;
}

TEST(workers_share_a_lease_at_a_peer)
{
    const qbr_processor_options options = {
        .size = sizeof options, .queue = "east/q", .handler = copy_to_local_queue, .workers = 4};
    qbr_processor *processor = nullptr;
    send_to_peer(200);
    assert_ok(qbr_processor_new(&processor, node, &options, &error));
    assert_ok(qbr_processor_run(processor, &error));
    qbr_processor_free(processor);
    assert_string_equal(peek_bodies("east/q"), "");
    expect_ok("diff <(seq 200) <($UNSANITIZED peek q | sort -n)");
}

TEST(a_server_forwards_what_the_library_sends)
{
    const qbr_server_options options = {.size = sizeof options, .listen = "127.0.0.1:0"};
    qbr_server *local_server = nullptr;
    qbr_message *message = nullptr;
    qbr_tx *tx = begin_test_tx();
    assert_ok(qbr_server_start(&local_server, node, &options, &error));
    assert_ok(send_text(remote_queue, tx, "hello", &error));
    assert_ok(qbr_tx_commit(tx, &error));
    assert_ok(qbr_queue_receive(&message, peer_local_queue, nullptr, nullptr, 30000, &error));
    assert_string_equal(qbr_message_body(message, nullptr), "hello");
    qbr_message_free(message);
    qbr_server_stop(local_server);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_nodes, close_nodes)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(receives_from_a_peer_commit_or_roll_back_with_the_transaction),
        CASE(workers_share_a_lease_at_a_peer),
        CASE(a_server_forwards_what_the_library_sends),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
