/* Runs a sync. Its source depends on what is installed in the database, and a conversion between
 * capture modes drains the old mode's source first. */
#include "job/job.h"

#include <inttypes.h>
#include <stdio.h>

#include "job/callback_sink.h"
#include "store/catalog/jobs.h"
#include "wal/wal.h"

static_assert((int)QBR_CAPTURE_DEFAULT == WAL_MODE_UNCHANGED &&
                  (int)QBR_CAPTURE_TRIGGERS == WAL_MODE_TRIGGERS &&
                  (int)QBR_CAPTURE_WAL == WAL_MODE_WAL,
              "the capture mode is converted by a cast");

enum {
    MAX_SCHEMA_HEADER_BYTES = 48 << 10,
    UNKNOWN_QUOTA_BYTES = 32 << 10, /* Assumed for a peer that is unreachable. */
    QUOTA_DIVISOR = 4 /* A message that exceeds its queue's quota is never accepted. */
};

void move_set_header_limits(qbr_move *move, const qb_queue *queue)
{
    const size_t quota = queue ? (size_t)queue->max_bytes : UNKNOWN_QUOTA_BYTES;
    move->header_limits = (sync_header_limits){
        .max_size = qb_min(MAX_SCHEMA_HEADER_BYTES, quota > 0 ? quota / QUOTA_DIVISOR : SIZE_MAX),
        .lists_tables = !queue || !queue->is_topic};
    if (move->to.needs_definitions)
        move->header_limits = (sync_header_limits){.repeats_definition = true};
}

static bool is_draining(wal_step step)
{
    return step == WAL_STEP_DRAIN_TRIGGERS || step == WAL_STEP_DRAIN_WAL;
}

static sql_sync_options make_sync_options(const qbr_move *move, wal_step step)
{
    static const char *const no_tables[] = {nullptr};
    const qbr_move_options *options = &move->options;
    xa_log *log = move->node->manager.log;
    sql_sync_options result = {.tables = no_tables,
                               .node = options->of_node ? options->of_node : log->node,
                               .queue = location_get_address(&move->to),
                               .subject = options->subject,
                               .allow_loss = options->allow_loss,
                               .header_limits = &move->header_limits,
                               .log = log,
                               .warn = node_warn,
                               .store = move->node->store,
                               .context = move->node};
    if (is_draining(step))
        return result;
    result.tables = options->tables ? options->tables : no_tables;
    result.schema = options->schema;
    result.where = options->where;
    result.columns = options->columns;
    result.resnapshot = options->resnapshot;
    result.remove = options->remove;
    return result;
}

static void recover_database(void *context, xa_resource *database)
{
    const move_engine *engine = &((qbr_move *)context)->engine;
    (void)engine->recover(engine->context, database, true);
}

/* Sets one of `move->sync` and `move->wal`, and @p out to the same source. */
static qbr_status open_source(qb_source **out, qbr_move *move, wal_step step, qbr_error *error)
{
    const sql_table_config config = move_make_table_config(move);
    const sql_sync_options sync_options = make_sync_options(move, step);
    const wal_options options = {.store = move->node->store,
                                 .stop = &move->engine.stop,
                                 .stops_at_start = is_draining(step) || move->options.wait_ms == 0,
                                 .recover = recover_database,
                                 .context = move};
    move->sync = step == WAL_STEP_RUN_TRIGGERS ? wal_take_trigger_source(move->wal) : nullptr;
    move->wal = nullptr;
    if (step == WAL_STEP_RUN_WAL || step == WAL_STEP_DRAIN_WAL) {
        if (wal_source_create(&move->wal, &config, &sync_options, &options, error) != QBR_OK)
            return error->status;
        *out = wal_get_source(move->wal);
        return QBR_OK;
    }
    if (!move->sync && sql_sync_create(&move->sync, &config, &sync_options, error) != QBR_OK)
        return error->status;
    *out = sql_sync_get_source(move->sync);
    return QBR_OK;
}

/* The first source finds the installed mode. */
qbr_status move_open_sync(qbr_move *move, qbr_error *error)
{
    const bool is_on_peer = move->to.is_remote && !location_is_broker(&move->to);
    move_set_header_limits(move, is_on_peer ? nullptr : &move->to.queue);
    return open_source(&move->engine.source, move, WAL_STEP_RUN_WAL, error);
}

static qbr_status replace_source(qbr_move *move, wal_step step, qbr_error *error)
{
    qb_source *source = nullptr;
    if (open_source(&source, move, step, error) != QBR_OK)
        return error->status;
    move_engine_replace_source(&move->engine, source);
    return QBR_OK;
}

typedef struct step_request {
    qbr_move *move;
    wal_step step;
} step_request;

static qbr_status begin_step(void *context, qbr_error *error)
{
    step_request *request = context;
    const qbr_move_options *options = &request->move->options;
    return wal_begin_step(
        request->move->wal, options->remove ? WAL_MODE_UNCHANGED : (wal_mode)options->capture,
        options->dry_run || move_is_uninstall_only(options), &request->step, error);
}

static qbr_status uninstall_source(const qbr_move *move, qbr_error *error)
{
    return move->wal ? wal_uninstall(move->wal, error) : sql_sync_uninstall(move->sync, error);
}

/* Sets @p is_drained unless the job has been stopped or has reached its limit. */
static qbr_status drain_source(qbr_move *move, bool *is_drained, qbr_error *error)
{
    move_engine *engine = &move->engine;
    qbr_move_options options = move->options;
    if (options.wait_ms == QBR_WAIT_FOREVER && options.retry_ms == 0)
        options.retry_ms = INT64_MAX;
    options.wait_ms = 0;
    engine->options = &options;
    const qbr_status status = move_engine_run(engine, error);
    engine->options = &move->options;
    *is_drained = !engine->progress.stopped && move_get_remaining_limit(engine) > 0;
    return status == QBR_OK && *is_drained ? uninstall_source(move, error) : status;
}

static qbr_status print_script(const qbr_move *move, qbr_error *error)
{
    qb_buffer script = {0};
    qbr_status status = move->wal ? wal_dry_run(move->wal, &script, error)
                                  : sql_sync_dry_run(move->sync, &script, error);
    if (status == QBR_OK)
        status = move_emit_message(
            &move->options, &(qb_message){.body = qb_span_from_text(qb_buffer_get_text(&script))},
            error);
    qb_buffer_free(&script);
    return status;
}

static qbr_status run_source(qbr_move *move, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    if (options->dry_run)
        return print_script(move, error);
    if (!move_is_uninstall_only(options) && move_engine_run(&move->engine, error) != QBR_OK)
        return error->status;
    if (move->engine.progress.stopped)
        return QBR_OK;
    if (options->remove)
        return uninstall_source(move, error);
    return move->wal ? wal_check_skipped_tables(move->wal, error)
                     : sql_sync_check_complete(move->sync, error);
}

qbr_status move_run_sync(qbr_move *move, qbr_error *error)
{
    step_request request = {.move = move};
    for (;;) {
        const qbr_status status = move_engine_retry(&move->engine, begin_step, &request, error);
        if (status != QBR_OK || move->engine.progress.stopped)
            return status;
        if (request.step != WAL_STEP_RUN_WAL && replace_source(move, request.step, error) != QBR_OK)
            return error->status;
        if (!is_draining(request.step))
            return run_source(move, error);
        bool is_drained = false;
        if (drain_source(move, &is_drained, error) != QBR_OK)
            return error->status;
        if (!is_drained)
            return QBR_OK;
        if (replace_source(move, WAL_STEP_RUN_WAL, error) != QBR_OK)
            return error->status;
    }
}
