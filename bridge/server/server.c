/* Starts the server and runs its background tasks. listener.c and client.c manage the connections,
 * router.c reads and routes each request, and the *_handlers.c files handle the requests. lease.c
 * tracks the messages that clients have claimed. */
#include "server/client.h"
#include "server/lease.h"
#include "server/listener.h"
#include "store/queue/timers.h"

#include <stdlib.h>

enum {
    RECOVERY_INTERVAL_MS = 1000,
    SHRINK_INTERVAL_MS = 10000,
    LOCK_TIMEOUT_MS = 1000 /* Allows a server that was just killed to exit. */
};

/* This thread never waits for another machine, so deadlines are enforced during any outage. */
static void *run_timer_loop(void *context)
{
    qbr_server *server = context;
    int64_t sample_at = qb_monotonic_ms();
    qb_set_lock_timeout((qb_lock_timeout){.stop = &server->stop});
    for (int64_t shrunk_at = qb_monotonic_ms(); server->stop == 0;
         qb_sleep(SERVER_SLICE_MS, &server->stop)) {
        clients_disconnect_expired(server);
        leases_end_expired(server, false);
        timers_run_all_due(server->node->store);
        if (qb_monotonic_ms() >= sample_at) {
            sample_at = qb_monotonic_ms() + MONITOR_INTERVAL_MS;
            monitor_sample(&server->monitor, server->node);
        }
        if (qb_monotonic_ms() - shrunk_at > SHRINK_INTERVAL_MS) {
            qb_store_shrink(server->node->store);
            shrunk_at = qb_monotonic_ms();
        }
    }
    return nullptr;
}

static void *run_recovery_loop(void *context)
{
    qbr_server *server = context;
    qb_set_lock_timeout((qb_lock_timeout){.stop = &server->stop});
    for (; server->stop == 0; qb_sleep(RECOVERY_INTERVAL_MS, &server->stop))
        monitor_recover(&server->monitor, server->node);
    return nullptr;
}

static void *run_forwarder_loop(void *context)
{
    qbr_error ignored; /* forwarder_run() returns only when stopped. */
    (void)forwarder_run(&((qbr_server *)context)->forwarder, &ignored);
    return nullptr;
}

static void on_undeliverable(void *node, const char *id, const char *reason)
{
    qbr_error warning;
    qb_error_set(&warning, QBR_CAUSE_OTHER,
                 "message %s cannot be delivered, and is dead-lettered: %s", id, reason);
    node_warn(node, warning.message);
}

/* A fence ends the leases of one process only, so a node must not have two servers. */
static qbr_status acquire_exclusive_lock(qbr_server *server, qbr_error *error)
{
    xa_log *log = server->node->manager.log;
    const uint64_t lock_id = qb_span_hash(qb_span_from_text("server"), 0) >> 3;
    for (const int64_t deadline = qb_monotonic_ms() + LOCK_TIMEOUT_MS; qb_monotonic_ms() < deadline;
         qb_sleep(10, nullptr)) {
        if (log->ops->lock(log, lock_id, XA_LOCK_OWNER, &server->exclusive_lock, error) != QBR_OK)
            return error->status;
        if (server->exclusive_lock >= 0)
            return QBR_OK;
    }
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS,
                      "node \"%s\" already has a running server", server->node->directory);
}

static qbr_status start_server(qbr_server *server, const qbr_server_options *options,
                               qbr_error *error)
{
    static void *(*const background_tasks[SERVER_BACKGROUND_TASKS])(void *) = {
        run_timer_loop, run_recovery_loop, run_forwarder_loop};
    xa_log *log = server->node->manager.log;
    if (log->in_memory)
        return qb_fail(
            error, QBR_USAGE,
            "an in-memory node cannot be served: its prepared transactions would not be durable");
    /* The sync fails on a copied node, and makes durable whatever a dead server prepared. */
    if (acquire_exclusive_lock(server, error) != QBR_OK || log->ops->sync(log, error) != QBR_OK ||
        xa_run_open(&server->run, &server->node->manager, error) != QBR_OK)
        return error->status;
    leases_release_orphans(server);
    if (listener_replace(&server->listener, server, options, error) != QBR_OK)
        return error->status;
    for (; server->background_thread_count < SERVER_BACKGROUND_TASKS;
         server->background_thread_count++)
        if (!qb_thread_start(&server->background_threads[server->background_thread_count],
                             background_tasks[server->background_thread_count], server))
            return qb_fail(error, QBR_FAILED, "cannot start a background thread of the server");
    return QBR_OK;
}

qbr_status qbr_server_start(qbr_server **out, qbr_node *node, const qbr_server_options *options,
                            qbr_error *error)
{
    qbr_server *server = calloc(1, sizeof *server);
    *out = nullptr;
    if (!server)
        return qb_fail_memory(error);
    server->node = server->forwarder.node = node;
    server->exclusive_lock = -1;
    server->forwarder.options = (qbr_move_options){
        .wait_ms = QBR_WAIT_FOREVER, .on_reject = on_undeliverable, .context = node};
    forwarder_init(&server->forwarder);
    pthread_mutex_init(&server->mutex, nullptr);
    pthread_mutex_init(&server->monitor.mutex, nullptr);
    const qbr_status status = start_server(server, options, error);
    if (status == QBR_OK)
        *out = server;
    else
        qbr_server_stop(server);
    return status;
}

qbr_status qbr_server_reload(qbr_server *server, const qbr_server_options *options,
                             qbr_error *error)
{
    return listener_replace(&server->listener, server, options, error);
}

const char *qbr_server_url(const qbr_server *server)
{
    return listener_get_url(server->listener);
}

qbr_status qbr_server_report_jobs(qbr_server *server, const qbr_job_report *jobs, size_t count,
                                  qbr_error *error)
{
    return monitor_replace_jobs(&server->monitor, jobs, count, error);
}

void qbr_server_stop(qbr_server *server)
{
    if (!server)
        return;
    xa_log *log = server->node->manager.log;
    qb_event_signal(&server->stop);
    forwarder_stop(&server->forwarder);
    clients_await_replies(server);
    listener_close(server->listener);
    leases_end_expired(server, true);
    while (server->background_thread_count > 0)
        pthread_join(server->background_threads[--server->background_thread_count], nullptr);
    xa_run_close(server->run, nullptr);
    if (server->exclusive_lock >= 0)
        log->ops->unlock(log, server->exclusive_lock);
    forwarder_free(&server->forwarder);
    monitor_free(&server->monitor);
    pthread_mutex_destroy(&server->mutex);
    free(server);
}
