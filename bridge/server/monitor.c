#include "server/monitor.h"

#include "node/address.h"
#include "node/recovery.h"

#include <stdio.h>
#include <stdlib.h>

static int compare_queue_ids(const void *a, const void *b)
{
    const int64_t left = *(const int64_t *)a;
    const int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

const monitor_queue *monitor_find_queue(const server_monitor *monitor, int64_t queue_id)
{
    return monitor->queues.count == 0
               ? nullptr
               : bsearch(&queue_id, monitor->queues.items, monitor->queues.count,
                         sizeof(monitor_queue), compare_queue_ids);
}

void monitor_sample(server_monitor *monitor, qbr_node *node)
{
    qb_queue_vector queues = {0};
    monitor_queue_vector new_queues = {0};
    qbr_error ignored; /* A status request gets the same error. */
    const int64_t now = qb_realtime_ms();
    new_queues.failed = qb_queue_list(node->store, &queues, &ignored) != QBR_OK;
    pthread_mutex_lock(&monitor->mutex);
    for (size_t i = 0; i < queues.count; i++) {
        const qb_queue *queue = &queues.items[i];
        const monitor_queue *previous = monitor_find_queue(monitor, queue->id);
        monitor_queue next = previous ? *previous : (monitor_queue){.id = queue->id};
        next.samples[next.sample_count++ % MONITOR_SAMPLES] =
            (struct monitor_sample){now, queue->depth, queue->arrivals};
        next.stalled_since = !queue->last_error[0] || queue->depth == 0 ? 0
                             : next.stalled_since                       ? next.stalled_since
                                                                        : now;
        QB_VECTOR_ADD(&new_queues, next);
    }
    if (new_queues.count > 0)
        qsort(new_queues.items, new_queues.count, sizeof(monitor_queue), compare_queue_ids);
    QB_VECTOR_REPLACE(&monitor->queues, &new_queues);
    pthread_mutex_unlock(&monitor->mutex);
    QB_VECTOR_FREE(&queues);
}

static void add_tx(monitor_tx_vector *list, const char *id, const char *state, const char *resource,
                   const char *reason)
{
    monitor_tx tx = {.state = state, .since = qb_realtime_ms()};
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].id.text, id) == 0)
            return;
    snprintf(tx.id.text, sizeof tx.id.text, "%s", id);
    snprintf(tx.resource, sizeof tx.resource, "%s", resource ? resource : "");
    snprintf(tx.reason, sizeof tx.reason, "%s", reason);
    QB_VECTOR_ADD(list, tx);
}

static void on_unresolved(void *list, const qbr_tx_info *tx)
{
    add_tx(list, tx->id, tx->state == QBR_TX_IN_DOUBT ? "in-doubt" : "waiting", tx->database,
           tx->reason);
}

/* Adds the store's prepared branches. Recovery does not report them, because a running job or
 * another node will resolve them. */
static void add_local_prepared(monitor_tx_vector *list, xa_resource *store)
{
    xa_branch_info_vector branches = {0};
    qbr_error reason;
    list->failed |= store->ops->list(store, &branches, &reason) != QBR_OK;
    for (size_t i = 0; i < branches.count; i++) {
        const xa_branch_info *branch = &branches.items[i];
        qb_error_set(&reason, QBR_CAUSE_OTHER, "%s%s",
                     branch->superior.text[0]
                         ? "awaiting the decision of a peer, whose id for the transaction is "
                     : branch->foreign
                         ? "awaiting the decision of another transaction manager"
                         : "awaiting the decision of the job that prepared the transaction",
                     branch->superior.text);
        if (branch->prepared)
            add_tx(list, xa_id_format(&branch->id, XA_TRANSACTION).text,
                   branch->foreign ? "foreign" : "running", nullptr, reason.message);
    }
    QB_VECTOR_FREE(&branches);
}

void monitor_recover(server_monitor *monitor, qbr_node *node)
{
    monitor_tx_vector new_unresolved = {0};
    node_recover_fully(node, on_unresolved, &new_unresolved);
    add_local_prepared(&new_unresolved, node->manager.log->local);
    pthread_mutex_lock(&monitor->mutex);
    monitor_tx *current = new_unresolved.items;
    const monitor_tx *previous = monitor->unresolved.items;
    for (size_t i = 0; current && i < new_unresolved.count; i++)
        for (size_t previous_index = 0; previous_index < monitor->unresolved.count;
             previous_index++)
            if (strcmp(current[i].id.text, previous[previous_index].id.text) == 0)
                current[i].since = previous[previous_index].since;
    QB_VECTOR_REPLACE(&monitor->unresolved, &new_unresolved);
    pthread_mutex_unlock(&monitor->mutex);
}

static void set_job_queues(monitor_job *job, const qbr_job_report *report)
{
    const char *const addresses[JOB_MAX_QUEUES] = {report->from, report->to};
    for (size_t i = 0; i < JOB_MAX_QUEUES; i++) {
        queue_address address;
        qbr_error ignored; /* The job reports an invalid address itself. */
        if (!addresses[i])
            continue;
        if (address_parse_queue(&address, addresses[i], &ignored) == QBR_OK &&
            address.kind == ADDRESS_LOCAL)
            snprintf(job->queues[job->queue_count], sizeof job->queues[0], "%.*s",
                     QB_MAX_NAME_LENGTH, address.name);
        job->queue_count++;
    }
    job->queue_count = qb_max(job->queue_count, 1);
}

qbr_status monitor_replace_jobs(server_monitor *monitor, const qbr_job_report *jobs, size_t count,
                                qbr_error *error)
{
    monitor_job_vector new_jobs = {0};
    for (size_t i = 0; i < count; i++) {
        qbr_job_report report;
        if (read_options(&report, sizeof report, (const char *)jobs + i * jobs->size, error) !=
            QBR_OK) {
            QB_VECTOR_FREE(&new_jobs);
            return error->status;
        }
        monitor_job job = {
            .state = {.succeeded_at = report.succeeded_at, .failed_at = report.failed_at},
            .running = report.running,
            .stalled = report.stalled};
        set_job_queues(&job, &report);
        snprintf(job.state.name, sizeof job.state.name, "%s", report.name ? report.name : "");
        snprintf(job.schedule, sizeof job.schedule, "%s", report.schedule ? report.schedule : "");
        snprintf(job.state.failure, sizeof job.state.failure, "%s",
                 report.failure ? report.failure : "");
        QB_VECTOR_ADD(&new_jobs, job);
    }
    const qbr_status status = new_jobs.failed ? qb_fail_memory(error) : QBR_OK;
    pthread_mutex_lock(&monitor->mutex);
    QB_VECTOR_REPLACE(&monitor->jobs, &new_jobs);
    pthread_mutex_unlock(&monitor->mutex);
    return status;
}

void monitor_free(server_monitor *monitor)
{
    QB_VECTOR_FREE(&monitor->queues);
    QB_VECTOR_FREE(&monitor->jobs);
    QB_VECTOR_FREE(&monitor->unresolved);
    pthread_mutex_destroy(&monitor->mutex);
}
