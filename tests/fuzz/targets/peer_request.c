/* A peer's requests to a new in-memory node, which has no listener. Each request is three strings
 * of base/wire.h: a verb, a digit, and a body. If the digit is a remote_access_mode, the id of a
 * valid lease for that access mode is prepended to the body. Otherwise nothing is prepended. */
#include "fuzz/fuzz.h"
#include "server/lease.h"
#include "store/log/subordinate.h"
#include "store/log/subordinate_owners.h"

#include <qbridge.h>
#include <stdlib.h>

#define CALLER "11111111111111111111111111111111"
#define TOKEN "west"

enum {
    MESSAGE_COUNT = 3,
    MAX_REQUESTS = 12
};

static const http_route *find_route(qb_span verb)
{
    const http_route *const tables[] = {PEER_ROUTES, LEASE_ROUTES};
    for (size_t i = 0; i < QB_COUNT(tables); i++)
        for (const http_route *route = tables[i]; route->path; route++)
            if (qb_span_equal_text(verb, route->path + strlen(REMOTE_PATH)))
                return route;
    return nullptr;
}

/* Appends the response to @p reply, and returns whether the request was accepted. Copies @p body to
 * an allocation of exactly its size, so that ASan detects a read past the end. */
static bool dispatch_request(qbr_server *server, const http_route *route, qb_span body,
                             qb_buffer *reply)
{
    char *bytes = malloc(qb_max(body.size, 1));
    require(bytes);
    memcpy(bytes, body.data, body.size);
    http_request request = {
        .server = server,
        .route = route,
        .token = {.name = TOKEN, .rights = QBR_MAY_SEND | QBR_MAY_RECEIVE, .queues = "*"},
        .body = {.data = bytes, .size = body.size},
        .body_reader.remaining = {bytes, body.size},
        .error_code = REMOTE_ERROR_CODE_COUNT};
    require(route->check_request(&request, &request.error) == QBR_OK);
    if (request.on_bytes)
        request.on_bytes(&request);
    const bool accepted =
        check_result(route->handle_request(&request, &request.error), &request.error);
    require(accepted || request.error.status != QBR_UNKNOWN);
    qb_buffer_add_span(reply, qb_buffer_get_span(&request.reply));
    qb_buffer_free(&request.reply);
    qb_arena_free(&request.arena);
    free(bytes);
    return accepted;
}

static qb_id open_lease(qbr_server *server, remote_access_mode access_mode)
{
    qb_buffer request = {0};
    qb_buffer reply = {0};
    qb_id lease = {0};
    qb_wire_add_bytes(&request, qb_id_to_span(&lease));
    qb_wire_add_number(&request, access_mode);
    qb_wire_add_text(&request, CALLER);
    qb_wire_add_text(&request, "q");
    require(dispatch_request(server, find_route(qb_span_from_text("open")),
                             qb_buffer_get_span(&request), &reply));
    qb_wire_read_exact(&(qb_wire){qb_buffer_get_span(&reply), false}, &lease, sizeof lease);
    qb_buffer_free(&request);
    qb_buffer_free(&reply);
    return lease;
}

/* Returns whether a "finish" request was accepted. */
static bool send_requests(qbr_server *server, qb_span input)
{
    qb_id leases[REMOTE_MODE_PUT + 1];
    bool opened[REMOTE_MODE_PUT + 1] = {false};
    bool finished = false;
    qb_wire in = {input, false};
    for (int request_count = 0; request_count < MAX_REQUESTS && in.remaining.size > 0 && !in.failed;
         request_count++) {
        const qb_span verb = qb_wire_read_bytes(&in);
        const qb_span digit = qb_wire_read_bytes(&in);
        const unsigned access_mode = digit.size == 1 ? (unsigned)(digit.data[0] - '0') : UINT8_MAX;
        qb_buffer body = {0};
        qb_buffer reply = {0};
        if (access_mode <= REMOTE_MODE_PUT) {
            if (!opened[access_mode])
                leases[access_mode] = open_lease(server, (remote_access_mode)access_mode);
            opened[access_mode] = true;
            qb_wire_add_bytes(&body, qb_id_to_span(&leases[access_mode]));
        }
        qb_buffer_add_span(&body, qb_wire_read_bytes(&in));
        if (find_route(verb) &&
            dispatch_request(server, find_route(verb), qb_buffer_get_span(&body), &reply))
            finished |= qb_span_equal_text(verb, "finish");
        qb_buffer_free(&body);
        qb_buffer_free(&reply);
    }
    return finished;
}

static void fill_queue(qbr_node *node, qbr_queue *queue)
{
    qbr_message *message = nullptr;
    qbr_tx *tx = nullptr;
    qbr_error error;
    require(qbr_message_new(&message, &error) == QBR_OK);
    require(qbr_tx_begin(&tx, node, &error) == QBR_OK);
    qbr_message_set_body(message, "{\"a\":1}", strlen("{\"a\":1}"));
    for (int i = 0; i < MESSAGE_COUNT; i++) {
        qbr_message_set_subject(message, i % 2 ? "odd" : "even");
        require(qbr_queue_send(queue, tx, message, &error) == QBR_OK);
    }
    require(qbr_tx_commit(tx, &error) == QBR_OK);
    qbr_message_free(message);
}

static void roll_back_subordinates(qb_store *store)
{
    qb_subordinate_owner_vector owners = {0};
    qbr_error error;
    require(qb_subordinates_list_owners(store, &owners, &error) == QBR_OK);
    for (size_t i = 0; i < owners.count; i++) {
        qb_subordinate_decision order = {.id = owners.items[i].id, .token = TOKEN};
        require(qb_subordinates_resolve(store, &order, &error) == QBR_OK);
    }
    QB_VECTOR_FREE(&owners);
}

/* Counts the ready messages, and requires that each converts to JSON. */
static int count_ready(qbr_queue *queue)
{
    const qbr_message *message = nullptr;
    qbr_cursor *cursor = nullptr;
    qbr_error error;
    qbr_status status;
    int count = 0;
    require(qbr_cursor_open(&cursor, queue, nullptr, &error) == QBR_OK);
    for (; (status = qbr_cursor_next(&message, cursor, &error)) == QBR_OK; count++) {
        char *json = qbr_message_to_json(message);
        require(json);
        free(json);
    }
    require(status == QBR_TIMEOUT);
    qbr_cursor_close(cursor);
    return count;
}

void fuzz_peer_request(qb_span input)
{
    qbr_server server = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    qbr_queue *queue = nullptr;
    qbr_error error;
    qb_queue final_queue;
    int64_t stored_count = 0;
    require(qbr_node_open(&server.node, nullptr, QBR_NODE_MEMORY, &error) == QBR_OK);
    require(qbr_queue_create(server.node, "q", nullptr, &error) == QBR_OK);
    require(qbr_queue_open(&queue, server.node, "q", &error) == QBR_OK);
    require(xa_run_open(&server.run, &server.node->manager, &error) == QBR_OK);
    fill_queue(server.node, queue);
    qb_event_signal(&server.stop); /* So that no request blocks. */

    const bool finished = send_requests(&server, input);

    leases_end_expired(&server, true);
    require(server.lease_count == 0 && server.reserved_bytes == 0);
    require(qbr_node_check(server.node, &stored_count, &error) == QBR_OK);
    roll_back_subordinates(server.node->store);
    require(qbr_node_check(server.node, &stored_count, &error) == QBR_OK);
    /* Only a commit adds or removes a message. A message can still be delayed after a rollback. */
    const int ready_count = count_ready(queue);
    require(qb_queue_find(server.node->store, "q", &final_queue, &error) == QBR_OK &&
            ready_count <= final_queue.depth);
    require(finished || (stored_count == MESSAGE_COUNT && final_queue.depth == MESSAGE_COUNT));
    xa_run_close(server.run, nullptr);
    qbr_queue_close(queue);
    qbr_node_close(server.node);
}
