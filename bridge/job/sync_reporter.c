#include "job/sync_reporter.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "node/address.h"
#include "node/sync_progress.h"

enum {
    FIRST_DELAY_MS = 2000,
    INTERVAL_MS = 5000,
    /* Limits the load for many tables. The job itself repairs triggers, unless it is blocked. */
    TRIGGER_CHECK_TIMEOUT_MS = 250,
    CHECK_SLEEP_RATIO =
        400, /* The time between two checks of the tables, divided by that of one. */
    /* How long a job's end waits for the last measurement. The shorter timeout applies after a
     * failure or a stop signal, and is below the command's limit for stopping. */
    FINAL_TIMEOUT_MS = 15000,
    INTERRUPTED_TIMEOUT_MS = 2000
};

/* The thread may outlive its job, while it is blocked on an unresponsive database. It then owns
 * this object, and no longer uses the node. */
struct sync_reporter {
    pthread_t thread;
    qb_event stop;
    qb_event finished;
    pthread_mutex_t mutex;   /* Held while `node` is in use, and while `finished` is signaled. */
    qbr_node *node;          /* nullptr once the job has detached the thread. */
    _Atomic bool is_drained; /* The job has sent every change that preceded `started_at`. */
    _Atomic bool is_active;
    bool is_removal;
    bool has_limit;

    /* Only the thread uses these, once it has started. */
    qb_arena arena;
    const char *database; /* May have a password. */
    const char *destination;
    int64_t started_at; /* On the monotonic clock. */
    sql_session *session;
    qb_sync_report scope; /* The members that all reports of this job share. */
    /* The server's position at `sampled_at`, on its clock, which the slot has yet to pass. */
    int64_t sampled_lsn;
    int64_t sampled_at;
    bool has_warned;
    /* For the triggers and for the WAL, which both have an entry while the mode changes. */
    struct table_check {
        int64_t repeat_at;
        int64_t broken_table_count;
    } checks[2];
};

static void free_reporter(sync_reporter *reporter)
{
    pthread_mutex_destroy(&reporter->mutex);
    qb_arena_free(&reporter->arena);
    free(reporter);
}

static void close_session(sync_reporter *reporter)
{
    sql_session_close(reporter->session);
    reporter->session = nullptr;
}

static qbr_status open_session(sync_reporter *reporter, qbr_error *error)
{
    if (reporter->session)
        return QBR_OK;
    if (sql_session_open(&reporter->session, address_connect_with_timeout, reporter->database,
                         error) != QBR_OK)
        return error->status;
    snprintf(reporter->scope.address, sizeof reporter->scope.address, "%s",
             reporter->session->connection->address);
    return sync_read_database_id(reporter->session, &reporter->scope.database_id, error);
}

/* PostgreSQL does not give the age of a position. Returns a time, on its clock, before which every
 * commit has been sent, or 0. */
static int64_t advance_sample(sync_reporter *reporter, const sync_slot *slot)
{
    int64_t sent_until = 0;
    if (reporter->is_drained)
        sent_until = slot->measured_at - (qb_monotonic_ms() - reporter->started_at);
    if (reporter->sampled_at != 0 && slot->confirmed_lsn < reporter->sampled_lsn)
        return sent_until;
    if (reporter->sampled_at > sent_until)
        sent_until = reporter->sampled_at;
    reporter->sampled_lsn = slot->server_lsn;
    reporter->sampled_at = slot->measured_at;
    return sent_until;
}

/* The caller holds the mutex. */
static qbr_status store_reports(sync_reporter *reporter, sync_inventory *inventory,
                                qbr_error *error)
{
    qb_sync_report_vector reports = {0};
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < inventory->entries.count && status == QBR_OK; i++) {
        sync_entry *entry = &inventory->entries.items[i];
        qb_sync_report report = reporter->scope;
        sync_set_report_id(&report, entry);
        if (entry->slot) {
            wal_progress progress = {0};
            report.sent_until = entry->slot->is_lost ? 0 : advance_sample(reporter, entry->slot);
            status = sync_load_wal_progress(reporter->node, reporter->session, entry, &report,
                                            &progress, error);
            wal_progress_clear(&progress);
        }
        report.measured_at = qb_realtime_ms();
        report.figures = entry->figures;
        QB_VECTOR_ADD(&reports, report);
    }
    if (status == QBR_OK)
        status = reports.failed ? qb_fail_memory(error)
                                : qb_sync_report_replace(reporter->node->store, &reporter->scope,
                                                         &reports, error);
    QB_VECTOR_FREE(&reports);
    return status;
}

/* A job that has succeeded has just checked its triggers. The figures are published even if a table
 * cannot be checked. */
static qbr_status measure_entry(sync_reporter *reporter, sync_inventory *inventory,
                                sync_entry *entry, qbr_error *error)
{
    if (sync_measure_entry(inventory, entry, error) != QBR_OK)
        return error->status;
    struct table_check *check = &reporter->checks[entry->figures.is_wal ? 1 : 0];
    const int64_t start_time = qb_monotonic_ms();
    if (start_time < check->repeat_at && reporter->stop == 0) {
        entry->figures.broken_table_count = check->broken_table_count;
        return QBR_OK;
    }
    const int64_t timeout_ms = reporter->is_drained ? 0 : TRIGGER_CHECK_TIMEOUT_MS;
    const qbr_status status = sync_find_problems(inventory, entry, start_time + timeout_ms, error);
    const int64_t duration_ms = qb_monotonic_ms() - start_time;
    *check = (struct table_check){
        start_time +
            CHECK_SLEEP_RATIO * (int64_t)qb_min((size_t)duration_ms, TRIGGER_CHECK_TIMEOUT_MS),
        entry->figures.broken_table_count};
    return status == QBR_FAILED ? QBR_OK : status;
}

static qbr_status find_skipped_tables(void *context, sql_session *session, sync_entry *entry,
                                      qbr_error *error)
{
    sync_reporter *reporter = context;
    pthread_mutex_lock(&reporter->mutex);
    const qbr_status status = sync_find_skipped_tables(reporter->node, session, entry, error);
    pthread_mutex_unlock(&reporter->mutex);
    return status;
}

static qbr_status publish_figures(sync_reporter *reporter, qbr_error *error)
{
    qbr_status status = open_session(reporter, error);
    sync_inventory inventory = {.session = reporter->session,
                                .find_skipped_tables = find_skipped_tables,
                                .context = reporter};
    if (status == QBR_OK)
        status = sync_inventory_load(&inventory, reporter->destination, error);
    for (size_t i = 0; i < inventory.entries.count && status == QBR_OK; i++)
        status = measure_entry(reporter, &inventory, &inventory.entries.items[i], error);
    /* The sync may be in a registry that only another role can read. */
    const bool is_inconclusive = inventory.entries.count == 0 &&
                                 inventory.unreadable_registries.count > 0 && !reporter->is_removal;
    pthread_mutex_lock(&reporter->mutex);
    if (status == QBR_OK && reporter->node && !is_inconclusive)
        status = store_reports(reporter, &inventory, error);
    pthread_mutex_unlock(&reporter->mutex);
    sync_inventory_free(&inventory);
    if (status != QBR_OK)
        close_session(reporter);
    return status;
}

static void warn_once(sync_reporter *reporter, qbr_error *error)
{
    qb_error_add_prefix(error, "cannot publish the sync's metrics");
    pthread_mutex_lock(&reporter->mutex);
    if (reporter->node && !reporter->has_warned)
        node_warn(reporter->node, error->message);
    pthread_mutex_unlock(&reporter->mutex);
    reporter->has_warned = true;
}

static void *run_reporter(void *context)
{
    sync_reporter *reporter = context;
    qbr_error error;
    qb_set_lock_timeout((qb_lock_timeout){.timeout_ms = INTERRUPTED_TIMEOUT_MS / 2});
    do
        qb_sleep(FIRST_DELAY_MS, &reporter->stop);
    while (!reporter->is_active && reporter->stop == 0);
    /* The job itself reports a database that is unreachable. A single failure may be due to DDL. */
    for (bool has_failed = false; reporter->stop == 0; qb_sleep(INTERVAL_MS, &reporter->stop)) {
        const bool is_failure = publish_figures(reporter, &error) == QBR_FAILED;
        if (is_failure && has_failed)
            warn_once(reporter, &error);
        has_failed = is_failure;
    }
    const bool had_session = reporter->session != nullptr;
    qbr_status status = publish_figures(reporter, &error);
    if (status == QBR_FAILED || (status != QBR_OK && had_session))
        status = publish_figures(reporter, &error);
    if (status == QBR_FAILED && reporter->is_drained)
        warn_once(reporter, &error);
    close_session(reporter);
    pthread_mutex_lock(&reporter->mutex);
    const bool is_detached = reporter->node == nullptr;
    qb_event_signal(&reporter->finished);
    pthread_mutex_unlock(&reporter->mutex);
    if (is_detached)
        free_reporter(reporter);
    return nullptr;
}

sync_reporter *sync_reporter_start(qbr_node *node, const qbr_move_options *options,
                                   const queue_location *to)
{
    const xa_log *log = node->manager.log;
    if (options->dry_run || options->of_node || log->in_memory)
        return nullptr;
    sync_reporter *reporter = calloc(1, sizeof *reporter);
    if (!reporter)
        return nullptr;
    const char *queue = location_get_address(to);
    pthread_mutex_init(&reporter->mutex, nullptr);
    reporter->node = node;
    reporter->database = qb_arena_copy_text(&reporter->arena, options->database);
    reporter->destination = sql_format_template(
        "{node}/{queue}", SQL_VARS({"node", log->node}, {"queue", queue}), &reporter->arena);
    reporter->is_removal = options->remove;
    reporter->has_limit = options->limit != 0;
    reporter->started_at = qb_monotonic_ms();
    reporter->scope.is_remote = to->is_remote;
    snprintf(reporter->scope.queue, sizeof reporter->scope.queue, "%s", queue);
    if (!reporter->arena.failed && qb_thread_start(&reporter->thread, run_reporter, reporter))
        return reporter;
    free_reporter(reporter);
    return nullptr;
}

void sync_reporter_activate(sync_reporter *reporter)
{
    if (reporter)
        reporter->is_active = true;
}

void sync_reporter_stop(sync_reporter *reporter, bool is_interrupted)
{
    if (!reporter)
        return;
    const pthread_t thread = reporter->thread;
    reporter->is_drained = !is_interrupted && !reporter->has_limit && !reporter->is_removal;
    qb_event_signal(&reporter->stop);
    qb_sleep(is_interrupted ? INTERRUPTED_TIMEOUT_MS : FINAL_TIMEOUT_MS, &reporter->finished);
    pthread_mutex_lock(&reporter->mutex);
    const bool is_finished = reporter->finished != 0;
    if (!is_finished)
        reporter->node = nullptr;
    pthread_mutex_unlock(&reporter->mutex);
    if (!is_finished) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, nullptr);
    free_reporter(reporter);
}
