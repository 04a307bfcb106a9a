#include "server/visibility.h"

#include "node/token.h"

#include <qbridge/peer.h>
#include <stdio.h>

#define REDACTED_ERROR "the error text requires a token that may peek at the queues involved"
#define REDACTED_TRANSACTION "the details require a token that covers every queue"

static bool covers_all_queues(const qb_token *token)
{
    for (qb_span patterns = qb_span_from_text(token->queues); patterns.data;)
        if (qb_span_equal_text(qb_span_trim(qb_span_split(&patterns, ',')), "*"))
            return true;
    return false;
}

/* An empty @p queue denotes a queue that only a token for all queues covers. */
static bool allows_queue(const qb_token *token, unsigned right, const char *queue)
{
    if (queue[0] == '\0')
        return covers_all_queues(token) && token_allows(token, right, nullptr);
    return token_allows(token, right, queue);
}

static size_t count_allowed_queues(const qb_token *token, unsigned right, const monitor_job *job)
{
    size_t count = 0;
    for (size_t i = 0; i < job->queue_count; i++)
        if (allows_queue(token, right, job->queues[i]))
            count++;
    return count;
}

static void filter_queues(server_status *status, const qb_token *token)
{
    qb_queue *queues = status->queues.items;
    size_t visible_count = 0;
    for (size_t i = 0; i < status->queues.count; i++) {
        qb_queue *queue = &queues[i];
        if (!token_allows(token, QBR_MAY_MONITOR, queue->name))
            continue;
        if (queue->last_error[0] && !token_allows(token, QBR_MAY_PEEK, queue->name))
            snprintf(queue->last_error, sizeof queue->last_error, REDACTED_ERROR);
        queues[visible_count++] = *queue;
    }
    status->queues.count = visible_count;
}

static void copy_visible_jobs(server_status *status, const qb_token *token)
{
    for (size_t i = 0; i < status->monitor->jobs.count; i++) {
        monitor_job job = status->monitor->jobs.items[i];
        if (count_allowed_queues(token, QBR_MAY_MONITOR, &job) == 0)
            continue;
        if (job.state.failure[0] &&
            count_allowed_queues(token, QBR_MAY_PEEK, &job) < job.queue_count)
            snprintf(job.state.failure, sizeof job.state.failure, REDACTED_ERROR);
        QB_VECTOR_ADD(&status->jobs, job);
    }
}

/* The monitor does not know a transaction's queues, so each counts towards every token's health. */
static void copy_transactions(server_status *status, const qb_token *token)
{
    const bool shows_details = covers_all_queues(token);
    for (size_t i = 0; i < status->monitor->unresolved.count; i++) {
        const monitor_tx *tx = &status->monitor->unresolved.items[i];
        const monitor_tx redacted = {
            .state = tx->state, .reason = REDACTED_TRANSACTION, .since = tx->since};
        QB_VECTOR_ADD(&status->unresolved, *(shows_details ? tx : &redacted));
    }
}

static void filter_syncs(server_status *status, const qb_token *token)
{
    size_t visible_count = 0;
    for (size_t i = 0; i < status->syncs.count; i++) {
        qb_sync_report *sync = &status->syncs.items[i];
        if (!allows_queue(token, QBR_MAY_MONITOR, sync->is_remote ? "" : sync->queue))
            continue;
        if (!covers_all_queues(token))
            sync->address[0] = '\0';
        status->syncs.items[visible_count++] = *sync;
    }
    status->syncs.count = visible_count;
}

void visibility_filter_status(server_status *status, const qb_token *token)
{
    filter_queues(status, token);
    filter_syncs(status, token);
    copy_visible_jobs(status, token);
    copy_transactions(status, token);
    if (!covers_all_queues(token))
        status->peers.count = 0;
}
