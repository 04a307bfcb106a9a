#include "server/lease.h"

#include "client/tx.h"
#include "node/token.h"
#include "tm/recover.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
    MAX_LEASES = 8192,
    CLAIM_OVERHEAD = 64 << 10 /* A batch's arena can have this much unused capacity. */
};

unsigned lease_get_required_rights(remote_access_mode access_mode)
{
    return access_mode == REMOTE_MODE_PUT    ? QBR_MAY_SEND
           : access_mode == REMOTE_MODE_PEEK ? QBR_MAY_PEEK
                                             : QBR_MAY_RECEIVE;
}

bool token_allows_branch(const void *token, const char *queue, bool is_send)
{
    const char *returned_from = strrchr(queue, '/');
    return token_allows(token, is_send || returned_from ? QBR_MAY_SEND : QBR_MAY_RECEIVE,
                        returned_from ? returned_from + 1 : queue);
}

static void free_claim(server_lease *lease, lease_claim *claim)
{
    lease->server->reserved_bytes -= claim->reserved_bytes;
    qb_batch_free(&claim->batch);
}

void lease_end(server_lease *lease)
{
    local_reader_close(lease->reader);
    for (size_t i = 0; i < lease->claims.count; i++)
        free_claim(lease, &lease->claims.items[i]);
    QB_VECTOR_FREE(&lease->claims);
    lease->server->reserved_bytes -= lease->reserved_bytes;
    lease->reserved_bytes = 0;
    qb_set_free(&lease->excluded_ids);
    qb_set_free(&lease->fenced_runs);
    lease->reader = nullptr;
    lease->ended = true;
}

static void unlock_and_unref(server_lease *lease, bool renew)
{
    qbr_server *server = lease->server;
    const bool ended = lease->ended;
    pthread_mutex_unlock(&lease->mutex);
    pthread_mutex_lock(&server->mutex);
    if (renew)
        lease->expires_at = qb_monotonic_ms() + lease->duration_ms;
    if (ended && lease->listed) {
        server_lease **link = &server->leases;
        while (*link != lease)
            link = &(*link)->next;
        *link = lease->next;
        lease->listed = false;
        server->lease_count--;
    }
    const bool unused = --lease->reference_count == 0 && !lease->listed;
    pthread_mutex_unlock(&server->mutex);
    if (unused) {
        pthread_mutex_destroy(&lease->mutex);
        free(lease);
    }
}

void lease_unlock(server_lease *lease)
{
    if (lease)
        unlock_and_unref(lease, true);
}

static qbr_status open_reader(server_lease *lease, qbr_error *error)
{
    if (lease->access_mode == REMOTE_MODE_PUT)
        return QBR_OK;
    const qb_exit exit = qb_exit_make(QB_EXIT_RECEIVED, lease->token);
    const local_reader_options options = {
        .order = lease->access_mode == REMOTE_MODE_TAKE_IN_ORDER ? QB_WITHOUT_GAPS : QB_ANY_ORDER,
        .is_mover = lease->access_mode != REMOTE_MODE_PROCESS,
        .leases_whole_groups = lease->node[0] && lease->access_mode != REMOTE_MODE_PROCESS,
        .is_read_only = lease->access_mode == REMOTE_MODE_PEEK,
        .exit = &exit};
    return local_reader_open(&lease->reader, lease->server->node->store, &lease->queue, &options,
                             error);
}

qbr_status lease_grant(server_lease **out, http_request *request, const lease_options *options,
                       qbr_error *error)
{
    qbr_server *server = request->server;
    server_lease *lease = calloc(1, sizeof *lease);
    if (!lease)
        return qb_fail_memory(error);
    *lease = (server_lease){.reference_count = 1,
                            .server = server,
                            .access_mode = options->access_mode,
                            .queue = request->queue,
                            .duration_ms = options->duration_ms,
                            .max_attempts = options->max_attempts};
    memcpy(lease->token, request->token.name, sizeof lease->token);
    snprintf(lease->node, sizeof lease->node, "%s", options->node);
    lease->id = qb_id_generate(&(qb_id_generator){0});
    pthread_mutex_init(&lease->mutex, nullptr);
    pthread_mutex_lock(&lease->mutex);

    pthread_mutex_lock(&server->mutex);
    const bool has_capacity = lease->listed = server->lease_count < MAX_LEASES;
    if (has_capacity) {
        lease->next = server->leases;
        server->leases = lease;
        server->lease_count++;
    }
    pthread_mutex_unlock(&server->mutex);
    const qbr_status status =
        has_capacity ? open_reader(lease, error)
                     : qb_fail(error, QBR_TRANSIENT,
                               "the server has reached its limit of %d leases", MAX_LEASES);
    if (status == QBR_OK) {
        *out = lease;
    } else {
        lease_end(lease);
        lease_unlock(lease);
    }
    return status;
}

/* The caller holds the server's mutex. */
static server_lease *find_lease(const http_request *request, const qb_id *id)
{
    server_lease *lease = request->server->leases;
    while (lease &&
           !(qb_id_equal(&lease->id, id) && strcasecmp(lease->token, request->token.name) == 0))
        lease = lease->next;
    return lease;
}

void lease_renew(const http_request *request, const qb_id *id)
{
    pthread_mutex_lock(&request->server->mutex);
    server_lease *lease = find_lease(request, id);
    if (lease)
        lease->expires_at = qb_monotonic_ms() + lease->duration_ms;
    pthread_mutex_unlock(&request->server->mutex);
}

qbr_status lease_lock(server_lease **out, http_request *request, const qb_id *id, qbr_error *error)
{
    qbr_server *server = request->server;
    pthread_mutex_lock(&server->mutex);
    server_lease *lease = find_lease(request, id);
    if (lease)
        lease->reference_count++;
    pthread_mutex_unlock(&server->mutex);
    if (lease)
        pthread_mutex_lock(&lease->mutex);
    qbr_status status = QBR_OK;
    if (!lease || lease->ended)
        status = http_reject_request(request, REMOTE_LEASE_ENDED, error,
                                     "the lease has ended: its messages were settled, it expired, "
                                     "or the server was restarted");
    else if (!qb_queue_is_returns(&lease->queue))
        status = http_authorize(request, lease_get_required_rights(lease->access_mode),
                                lease->queue.name, error);
    if (status != QBR_OK && lease)
        unlock_and_unref(lease, false);
    *out = status == QBR_OK ? lease : nullptr;
    return status;
}

qbr_status lease_claim_next(server_lease *lease, uint64_t run, qb_limits limits, qb_batch *scratch,
                            const qb_batch **out, qbr_error *error)
{
    lease->last_claim++;
    lease->last_claim_run = run;
    *out = scratch;
    qb_batch_clear(scratch);
    xa_id peer_run = {.run = run};
    memcpy(peer_run.node, lease->node, sizeof peer_run.node);
    local_reader_set_peer_run(lease->reader, &peer_run);
    if (local_reader_lease(lease->reader, xa_run_get_id(lease->server->run), limits,
                           &lease->excluded_ids, scratch, error) != QBR_OK)
        return error->status;
    const size_t count = qb_batch_get_count(scratch);
    const size_t reserved_bytes =
        CLAIM_OVERHEAD + scratch->bytes + 2 * scratch->items.count * sizeof(qb_item);
    if (count == 0)
        return QBR_OK;
    if (!QB_VECTOR_RESERVE(&lease->claims, 1))
        return qb_fail_memory(error);
    if (server_reserve_memory(lease->server, reserved_bytes, error) != QBR_OK)
        return error->status;
    lease_claim *claim = QB_VECTOR_PUSH(&lease->claims);
    *claim = (lease_claim){lease->last_claim, run, count, reserved_bytes, *scratch};
    *scratch = (qb_batch){0};
    *out = &claim->batch;
    return QBR_OK;
}

static int compare_claim_number(const void *number, const void *claim)
{
    const uint64_t left = *(const uint64_t *)number;
    const uint64_t right = ((const lease_claim *)claim)->number;
    return (left > right) - (left < right);
}

lease_claim *lease_find_claim(server_lease *lease, uint64_t number)
{
    return lease->claims.count == 0 ? nullptr
                                    : bsearch(&number, lease->claims.items, lease->claims.count,
                                              sizeof(lease_claim), compare_claim_number);
}

qbr_status lease_dispose(server_lease *lease, qbr_tx *tx, lease_claim *claim, size_t index,
                         const qb_disposition *disposition, qbr_error *error)
{
    qb_item *item = claim && index < qb_batch_get_count(&claim->batch)
                        ? qb_batch_get_item(&claim->batch, index)
                        : nullptr;
    if (!item || item->lease_ended)
        return qb_fail(error, QBR_USAGE, "message %zu of claim %llu is not held under this lease",
                       index, (unsigned long long)claim->number);
    item->lease_ended = true;
    claim->unsettled_count--;
    return local_reader_dispose(lease->reader, tx->tx, item, disposition, error);
}

void lease_prune_claims(server_lease *lease)
{
    lease_claim *claims = lease->claims.items;
    size_t retained_count = 0;
    for (size_t i = 0; i < lease->claims.count; i++) {
        if (claims[i].unsettled_count == 0)
            free_claim(lease, &claims[i]);
        else
            claims[retained_count++] = claims[i];
    }
    lease->claims.count = retained_count;
}

/* Handles the expiry of a lease. A message may be why its receiver stopped responding, and must not
 * be redelivered indefinitely. */
static void record_expiry(server_lease *lease)
{
    lease_claim *claim = lease_find_claim(lease, lease->last_claim);
    qbr_tx *tx = nullptr;
    qbr_error ignored; /* On failure, the messages return without a counted attempt. */
    if (lease->access_mode == REMOTE_MODE_PROCESS)
        local_reader_mark_crashed(lease->reader);
    if (lease->max_attempts == 0 || !claim ||
        qbr_tx_begin_plain(&tx, lease->server->node, &ignored) != QBR_OK)
        return;
    for (size_t i = 0; i < qb_batch_get_count(&claim->batch); i++) {
        const qb_disposition disposition = qb_get_failure_disposition(
            qb_batch_get_item(&claim->batch, i), lease->max_attempts,
            local_reader_retains_rejected(lease->reader), "the receiver's lease expired");
        (void)lease_dispose(lease, tx, claim, i, &disposition, &ignored);
    }
    (void)qbr_tx_commit(tx, &ignored);
}

/* Appends to @p leases the leases of @p node or, if @p node is nullptr, the unreferenced leases
 * that expired before @p cutoff_ms. Release each with unlock_and_unref(). */
static void collect_leases(qbr_server *server, const char *node, int64_t cutoff_ms,
                           server_lease_vector *leases)
{
    pthread_mutex_lock(&server->mutex);
    for (server_lease *lease = server->leases; lease; lease = lease->next) {
        if ((node ? strcmp(lease->node, node) == 0
                  : lease->reference_count == 0 && lease->expires_at < cutoff_ms) &&
            QB_VECTOR_RESERVE(leases, 1)) {
            lease->reference_count++;
            QB_VECTOR_ADD(leases, lease);
        }
    }
    pthread_mutex_unlock(&server->mutex);
}

void leases_end_expired(qbr_server *server, bool all)
{
    server_lease_vector leases = {0};
    collect_leases(server, nullptr, all ? INT64_MAX : qb_monotonic_ms(), &leases);
    for (size_t i = 0; i < leases.count; i++) {
        server_lease *lease = leases.items[i];
        pthread_mutex_lock(&lease->mutex);
        if (!all && !lease->ended)
            record_expiry(lease);
        lease_end(lease);
        unlock_and_unref(lease, false);
    }
    QB_VECTOR_FREE(&leases);
}

static bool holds_work_of_run(const server_lease *lease, uint64_t run)
{
    for (size_t i = 0; i < lease->claims.count; i++)
        if (lease->claims.items[i].run == run)
            return true;
    return lease->last_put.number > 0 && lease->last_put.run == run;
}

static bool is_revoked(const qb_token_vector *tokens, const char *name)
{
    for (size_t i = 0; i < tokens->count; i++)
        if (strcasecmp(tokens->items[i].name, name) == 0)
            return false;
    return true;
}

/* Fences @p run on the locked @p lease. Returns false if @p run uses @p lease, and @p token neither
 * owns nor inherits @p lease from a token that is missing from @p tokens.
 *
 * The first request of a run can still be in transit when its node's token is replaced. So a lease
 * that @p run has not used is fenced by any token that could have been granted that lease. */
static bool fence_lease(server_lease *lease, uint64_t run, const qb_token *token,
                        const qb_token_vector *tokens)
{
    if (lease->ended)
        return true;
    const bool holds_work = holds_work_of_run(lease, run);
    if (strcasecmp(lease->token, token->name) != 0) {
        const bool has_rights =
            token_allows_branch(token, lease->queue.name, lease->access_mode == REMOTE_MODE_PUT);
        const bool is_inherited = has_rights && is_revoked(tokens, lease->token);
        if (!is_inherited && (holds_work || lease->last_claim_run == run))
            return qb_set_contains(&lease->fenced_runs, run);
        if (!has_rights)
            return true;
    }
    if (holds_work || !qb_set_add(&lease->fenced_runs, run))
        lease_end(lease);
    return true;
}

/* A late request of @p run names a lease that was granted before the fence, so only existing leases
 * need to record the fence. */
qbr_status leases_fence(http_request *request, const xa_id *run, qbr_error *error)
{
    server_lease_vector leases = {0};
    qb_token_vector tokens = {0};
    bool is_fenced = true;
    qbr_status status = qb_token_list(http_get_store(request), &tokens, error);
    if (status == QBR_OK)
        collect_leases(request->server, run->node, 0, &leases);
    for (size_t i = 0; i < leases.count; i++) {
        server_lease *lease = leases.items[i];
        pthread_mutex_lock(&lease->mutex);
        is_fenced &= fence_lease(lease, run->run, &request->token, &tokens);
        unlock_and_unref(lease, false);
    }
    if (leases.failed)
        status = qb_fail_memory(error);
    else if (!is_fenced)
        status = http_reject_request(
            request, REMOTE_FORBIDDEN, error,
            "token \"%s\" may not fence run %s: the run has a lease of another token",
            request->token.name, xa_id_format(run, XA_RUN).text);
    QB_VECTOR_FREE(&leases);
    QB_VECTOR_FREE(&tokens);
    return status;
}

static qbr_status fail_reopen(void *context, const xa_locator *locator, xa_resource **out,
                              qbr_error *error)
{
    (void)context, (void)locator, (void)out;
    return qb_fail(error, QBR_FAILED, "connecting is deferred until the server has started");
}

void leases_release_orphans(qbr_server *server)
{
    const xa_manager local_manager = {server->node->manager.log, fail_reopen, nullptr};
    qbr_error ignored; /* The background recovery gets the same error. */
    (void)xa_recover(&local_manager, &(xa_recovery_options){.action = XA_RECOVER}, &ignored);
}
