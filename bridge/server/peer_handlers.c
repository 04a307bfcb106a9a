#include "server/peer_handlers.h"

#include "node/token.h"
#include "server/lease.h"
#include "store/log/subordinate.h"
#include "store/log/subordinate_owners.h"
#include "tm/crash_point.h"

enum {
    MAX_SMALL_BODY_BYTES = 4096
};

qbr_status peer_check_body_consumed(const http_request *request, qbr_error *error)
{
    return qb_wire_is_complete(&request->body_reader) ? QBR_OK
                                                      : qb_fail(error, QBR_USAGE, PEER_MALFORMED);
}

static const char *get_local_node_id(const http_request *request)
{
    return request->server->node->manager.log->node;
}

/* A token may fetch the returns of the messages sent with that token, and those of a revoked token
 * if the fetching token may send to @p queue. */
static bool may_fetch_returns(const http_request *request, const qb_token_vector *tokens,
                              qb_span owner, const char *queue)
{
    if (qb_span_equal_fold(owner, qb_span_from_text(request->token.name)))
        return true;
    for (size_t i = 0; i < tokens->count; i++)
        if (qb_span_equal_fold(owner, qb_span_from_text(tokens->items[i].name)))
            return false;
    return token_allows(&request->token, QBR_MAY_SEND, queue);
}

/* Finds a returns queue that has a ready message for @p node. */
static qbr_status find_returns(http_request *request, const char *node, qbr_error *error)
{
    qb_queue_vector queues = {0};
    qb_token_vector tokens = {0};
    qbr_status status = qb_queue_list(http_get_store(request), &queues, error);
    if (status == QBR_OK)
        status = qb_token_list(http_get_store(request), &tokens, error);
    for (size_t i = 0; i < queues.count && status == QBR_OK; i++) {
        const qb_queue *queue = &queues.items[i];
        if (!qb_queue_is_returns(queue) || queue->oldest_arrived_at == 0)
            continue;
        qb_span remaining = qb_span_from_text(queue->name + strlen(QB_RETURNS));
        const qb_span owner = qb_span_split(&remaining, '/');
        if (qb_span_equal_text(qb_span_split(&remaining, '/'), node) && remaining.data &&
            may_fetch_returns(request, &tokens, owner, remaining.data))
            request->queue = *queue;
    }
    QB_VECTOR_FREE(&queues);
    QB_VECTOR_FREE(&tokens);
    return status != QBR_OK || request->queue.id != 0
               ? status
               : qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "no message has expired");
}

/* Reads the node id and the queue name that end the request body, and finds that queue. */
static qbr_status find_queue(http_request *request, unsigned rights, const char **node,
                             qbr_error *error)
{
    *node = qb_wire_read_text(&request->body_reader);
    const char *name = qb_wire_read_text(&request->body_reader);
    request->body_reader.failed |= !xa_is_node_id((qb_span){*node, strlen(*node)});
    if (peer_check_body_consumed(request, error) != QBR_OK)
        return error->status;
    if (strcmp(*node, get_local_node_id(request)) == 0)
        return qb_fail(
            error, QBR_FAILED,
            "the client has this node's id, so the client is this node or a copy; a copy "
            "needs \"qbridge node adopt --new-id\"");
    if (strcmp(name, REMOTE_RETURNS) != 0 || rights == QBR_MAY_SEND)
        return http_find_queue(request, name, rights, error);
    return find_returns(request, *node, error);
}

static qbr_status handle_hello(http_request *request, qbr_error *error)
{
    qb_wire_add_text(&request->reply, get_local_node_id(request));
    return peer_check_body_consumed(request, error);
}

static qbr_status handle_describe(http_request *request, qbr_error *error)
{
    const char *node = nullptr;
    const qbr_status status = find_queue(request, HTTP_ANY_RIGHT, &node, error);
    remote_add_queue(&request->reply, &request->queue);
    return status;
}

static qbr_status handle_open(http_request *request, qbr_error *error)
{
    server_lease *lease = nullptr;
    qb_id previous = {0};
    qb_wire_read_exact(&request->body_reader, &previous, sizeof previous);
    lease_options options = {.access_mode = (remote_access_mode)qb_wire_read_bounded(
                                 &request->body_reader, REMOTE_MODE_PUT),
                             .duration_ms = REMOTE_LEASE_MS};
    if (lease_lock(&lease, request, &previous, error) == QBR_OK) {
        lease_end(lease);
        lease_unlock(lease);
    }
    request->error_code = REMOTE_ERROR_CODE_COUNT;
    if (find_queue(request, lease_get_required_rights(options.access_mode), &options.node, error) !=
            QBR_OK ||
        lease_grant(&lease, request, &options, error) != QBR_OK)
        return error->status;
    qb_wire_add_bytes(&request->reply, qb_id_to_span(&lease->id));
    qb_wire_add_text(&request->reply, get_local_node_id(request));
    remote_add_queue(&request->reply, &request->queue);
    lease_unlock(lease);
    return QBR_OK;
}

static qbr_status handle_finish(http_request *request, qbr_error *error)
{
    qb_subordinate_decision decision = {.token = request->token.name,
                                        .is_allowed = token_allows_branch,
                                        .context = &request->token};
    decision.id = remote_read_id(&request->body_reader, XA_BRANCH);
    decision.commit = qb_wire_read_bounded(&request->body_reader, 1);
    decision.with_earlier = qb_wire_read_bounded(&request->body_reader, 1);
    if (peer_check_body_consumed(request, error) != QBR_OK ||
        qb_subordinates_resolve(http_get_store(request), &decision, error) != QBR_OK)
        return error->status;
    /* After a crash here, the peer would retry, and find that the branch no longer exists. */
    xa_mark_crash_point("obeyed");
    qb_wire_add_number(&request->reply, decision.damaged);
    return QBR_OK;
}

static bool owns_branch(const qb_token *token, const qb_subordinate_owner *branch)
{
    if (!branch->is_token_revoked)
        return qb_span_equal_fold(qb_span_from_text(branch->token), qb_span_from_text(token->name));
    return branch->queue[0] == '\0' ||
           token_allows_branch(token, branch->queue, branch->sends_to_queue);
}

/* Whether @p branches has a branch of @p run that @p token owns, or any branch of @p run if
 * @p token is nullptr. */
static bool has_branch_of_run(const qb_subordinate_owner_vector *branches, const xa_id *run,
                              const qb_token *token)
{
    for (size_t i = 0; i < branches->count; i++) {
        const qb_subordinate_owner *branch = &branches->items[i];
        if (branch->id.run == run->run && strcmp(branch->id.node, run->node) == 0 &&
            (!token || owns_branch(token, branch)))
            return true;
    }
    return false;
}

/* Lists every branch of each run in which the token owns a branch.
 *
 * The peer treats an unlisted branch as complete, so its resolution must be durable first. That
 * holds because every write that resolves a subordinate branch is synced. */
static qbr_status handle_list(http_request *request, qbr_error *error)
{
    qb_subordinate_owner_vector branches = {0};
    qbr_status status = peer_check_body_consumed(request, error);
    if (status == QBR_OK)
        status = qb_subordinates_list_owners(http_get_store(request), &branches, error);
    for (size_t i = 0; i < branches.count; i++) {
        const xa_id *id = &branches.items[i].id;
        if (has_branch_of_run(&branches, id, &request->token))
            remote_add_id(&request->reply, id, XA_BRANCH);
    }
    QB_VECTOR_FREE(&branches);
    return status;
}

/* Rejects @p request if handle_list() would omit a branch of @p run. Recovery fences before
 * listing, so the rejection keeps recovery from treating that branch as complete and forgetting the
 * decision. */
static qbr_status authorize_run(http_request *request, const xa_id *run, qbr_error *error)
{
    qb_subordinate_owner_vector branches = {0};
    qbr_status status = qb_subordinates_list_owners(http_get_store(request), &branches, error);
    if (status == QBR_OK && has_branch_of_run(&branches, run, nullptr) &&
        !has_branch_of_run(&branches, run, &request->token)) {
        status = http_reject_request(
            request, REMOTE_FORBIDDEN, error,
            "token \"%s\" may not fence run %s: the run was prepared with another token",
            request->token.name, xa_id_format(run, XA_RUN).text);
        qb_error_set_hint(error, "use that token, or revoke it and use one with the same rights");
    }
    QB_VECTOR_FREE(&branches);
    return status;
}

/* The sync fixes the outcome of a prepare whose write failed partway: the branch is then listed, or
 * never will be. The second authorize_run() covers a branch that was prepared or became visible
 * after the first. */
static qbr_status handle_fence(http_request *request, qbr_error *error)
{
    xa_log *log = request->server->node->manager.log;
    const xa_id run = remote_read_id(&request->body_reader, XA_RUN);
    if (peer_check_body_consumed(request, error) != QBR_OK ||
        authorize_run(request, &run, error) != QBR_OK ||
        leases_fence(request, &run, error) != QBR_OK || log->ops->sync(log, error) != QBR_OK)
        return error->status;
    return authorize_run(request, &run, error);
}

qbr_status peer_allow_small_body(http_request *request, qbr_error *error)
{
    (void)error;
    request->body_limit = MAX_SMALL_BODY_BYTES;
    return QBR_OK;
}

/* clang-format off */
const http_route PEER_ROUTES[] = {
    PEER_ROUTE("hello",    HTTP_ANY_RIGHT, peer_allow_small_body, handle_hello),
    PEER_ROUTE("describe", HTTP_ANY_RIGHT, peer_allow_small_body, handle_describe),
    PEER_ROUTE("open",     HTTP_ANY_RIGHT, peer_allow_small_body, handle_open),
    PEER_ROUTE("list",     HTTP_ANY_RIGHT, peer_allow_small_body, handle_list),
    PEER_ROUTE("finish",   QBR_MAY_SEND | QBR_MAY_RECEIVE, peer_allow_small_body, handle_finish),
    PEER_ROUTE("fence",    QBR_MAY_SEND | QBR_MAY_RECEIVE, peer_allow_small_body, handle_fence),
    {0},
};
/* clang-format on */
