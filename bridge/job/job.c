#include "job/job.h"

#include <qbridge/job_state.h>
#include <stdlib.h>

#include "job/callback_sink.h"
#include "job/sync_reporter.h"
#include "node/recovery.h"

static bool recover_node(void *context, xa_resource *database, bool force)
{
    qbr_move *move = context;
    if (database && force)
        node_cache_credential(move->node, &database->locator, move->options.database);
    return node_recover(move->node, database, force);
}

void move_log_warning(void *move, const char *line)
{
    node_warn(((qbr_move *)move)->node, line);
}

/* A job whose messages wait for a broker is stalled, however fast the job fills their outgoing
 * queue. */
static void report_activity(void *context, qbr_activity activity, const char *error_text)
{
    const qbr_move *move = context;
    sync_reporter_activate(move->reporter);
    if (!move->forwarder.stalled)
        node_report_activity(move->node, activity, error_text);
}

static qbr_status check_mapping_options(const qbr_move_options *options, qbr_error *error)
{
    const bool is_offer = options->job == QBR_OFFER;
    const bool is_take = options->job == QBR_TAKE;
    const bool is_apply = options->job == QBR_APPLY;
    if ((options->create_tables || options->table_maps) && !is_apply)
        return qb_fail(error, QBR_USAGE, "--create-tables and --map-table need --apply");
    if (options->table_maps && options->table)
        return qb_fail(error, QBR_USAGE, "--map-table cannot be used with --table");
    if (options->column_maps && !is_take && !is_apply)
        return qb_fail(error, QBR_USAGE, "only a take or an apply has --map");
    if ((options->group || options->headers || options->headers_column || options->select ||
         options->keep) &&
        !is_offer)
        return qb_fail(error, QBR_USAGE,
                       "only an offer has --group, --header, --headers, --select or --keep");
    if (options->after_crash != QBR_AFTER_CRASH_FAIL && !options->keep)
        return qb_fail(error, QBR_USAGE, "--after-crash needs --keep");
    if (options->select && options->columns)
        return qb_fail(error, QBR_USAGE, "--select cannot be used with --columns");
    if (options->keep && (options->set || options->wait_ms != 0))
        return qb_fail(error, QBR_USAGE, "--keep cannot be used with --set or --follow");
    if ((options->epochs || options->ignore_unknown_fields || (options->body && !is_offer)) &&
        !is_take)
        return qb_fail(error, QBR_USAGE,
                       "--body, --epoch and --ignore-unknown-fields need a take without --apply");
    if (options->body && (options->columns || options->format == QBR_FORMAT_XML))
        return qb_fail(error, QBR_USAGE, "--body cannot be used with --columns or --format xml");
    if (options->includes &&
        ((!is_offer && !is_take) || options->body || options->format == QBR_FORMAT_XML))
        return qb_fail(
            error, QBR_USAGE,
            "--include needs an offer or a take, without --apply, --body or --format xml");
    if (options->content_type && !(is_offer && options->body))
        return qb_fail(error, QBR_USAGE, "--content-type needs an offer with --body");
    return QBR_OK;
}

static qbr_status check_options(const qbr_move_options *options, qbr_error *error)
{
    const bool has_table = options->job == QBR_OFFER || options->job == QBR_TAKE;
    if ((unsigned)options->job > QBR_REPLAY)
        return qb_fail(error, QBR_USAGE, "invalid qbr_move_options.job: %d", (int)options->job);
    if ((unsigned)options->commit > QBR_COMMIT_MARKER)
        return qb_fail(error, QBR_USAGE, "invalid qbr_move_options.commit: %d",
                       (int)options->commit);
    if ((unsigned)options->on_conflict > QBR_CONFLICT_DISCARD)
        return qb_fail(error, QBR_USAGE, "invalid qbr_move_options.on_conflict: %d",
                       (int)options->on_conflict);
    if ((unsigned)options->capture > QBR_CAPTURE_WAL)
        return qb_fail(error, QBR_USAGE, "invalid qbr_move_options.capture: %d",
                       (int)options->capture);
    if ((unsigned)options->after_crash > QBR_AFTER_CRASH_SEND)
        return qb_fail(error, QBR_USAGE, "invalid qbr_move_options.after_crash: %d",
                       (int)options->after_crash);
    if (options->format == QBR_FORMAT_DEBEZIUM && options->job != QBR_SYNC)
        return qb_fail(error, QBR_USAGE, "only a sync has QBR_FORMAT_DEBEZIUM");
    if ((unsigned)options->format > QBR_FORMAT_DEBEZIUM)
        return qb_fail(error, QBR_USAGE, "invalid qbr_move_options.format: %d",
                       (int)options->format);
    if ((has_table && (!options->database || !options->table)) ||
        (options->job == QBR_SYNC &&
         (!options->database || (!options->schema && (!options->tables || !options->tables[0])))) ||
        (options->job == QBR_APPLY && !options->database))
        return qb_fail(error, QBR_USAGE,
                       "the move needs a database and a table: set qbr_move_options.database, and "
                       "table or tables");
    if (options->atomic && (options->wait_ms != 0 ||
                            (!has_table && options->job != QBR_MOVE && options->job != QBR_REPLAY)))
        return qb_fail(error, QBR_USAGE,
                       "--atomic is for an offer, a take or a move that ends, and does not apply");
    if (options->remove && (options->wait_ms != 0 || options->limit != 0 || options->resnapshot))
        return qb_fail(error, QBR_USAGE,
                       "--remove cannot be used with --follow, --limit or --resnapshot");
    if (options->of_node && !(options->remove && options->allow_loss))
        return qb_fail(error, QBR_USAGE,
                       "--of-node needs --remove, and --allow-loss for the changes that wait");
    if (options->job == QBR_OFFER && options->all == (options->where != nullptr))
        return qb_fail(error, QBR_USAGE, "an offer needs either --where or --all");
    if (options->xml_root && (options->format != QBR_FORMAT_XML || !*options->xml_root))
        return qb_fail(error, QBR_USAGE, "--xml-root needs a name, and --format xml");
    if (options->job == QBR_FORWARD &&
        (options->limit != 0 || options->dry_run || options->selector || options->wait_ms > 0))
        return qb_fail(
            error, QBR_USAGE,
            "forwarding takes no limit, selector or dry run, and either follows or does not wait");
    if (options->job == QBR_REPLAY && options->wait_ms != 0)
        return qb_fail(error, QBR_USAGE, "a replay does not wait");
    if (options->job == QBR_REPLAY &&
        (options->until != 0 ? options->until : qb_realtime_ms() + 1) <= options->since)
        return qb_fail(error, QBR_USAGE,
                       "--since must be earlier than --until, which by default is now");
    if (options->job == QBR_DELIVER && !options->on_message)
        return qb_fail(error, QBR_USAGE, "a delivery needs on_message");
    if (options->job_name && qbr_job_check_name(options->job_name, error) != QBR_OK)
        return error->status;
    return check_mapping_options(options, error);
}

/* Locks `engine.mutex`, since the engine may be running a callback concurrently. */
static void on_undeliverable(void *context, const char *item, const char *reason)
{
    qbr_move *move = context;
    pthread_mutex_lock(&move->engine.mutex);
    if (move->options.on_reject)
        move->options.on_reject(move->options.context, item, reason);
    pthread_mutex_unlock(&move->engine.mutex);
}

static void prepare_forwarder(qbr_move *move)
{
    const qbr_move_options *options = &move->options;
    qb_forwarder *forwarder = &move->forwarder;
    forwarder->node = move->node;
    forwarder->single_destination = move_needs_forwarder(move) ? &move->to : nullptr;
    forwarder->options =
        options->job == QBR_FORWARD
            ? *options
            : (qbr_move_options){.wait_ms =
                                     options->wait_ms == QBR_WAIT_FOREVER ? QBR_WAIT_FOREVER : 0,
                                 .retry_ms = -1,
                                 .allow_loss = options->allow_loss,
                                 .on_reject = on_undeliverable,
                                 .context = move};
    forwarder_init(forwarder);
}

static void destroy_move(qbr_move *move)
{
    move_engine_close_endpoints(&move->engine);
    qb_admin_close(move->probe);
    sql_replica_settings_free(&move->replica_settings);
    qb_buffer_free(&move->export.checkpoint.parts);
    qb_buffer_free(&move->headers);
    free(move);
}

qbr_status qbr_move_new(qbr_move **out, qbr_node *node, const qbr_move_options *options,
                        qbr_error *error)
{
    qbr_move *move = calloc(1, sizeof *move);
    *out = nullptr;
    if (!move)
        return qb_fail_memory(error);
    move->node = node;
    sql_replica_settings_init(&move->replica_settings);
    move->engine = (move_engine){.manager = &node->manager,
                                 .options = &move->options,
                                 .recover = recover_node,
                                 .warn = move_log_warning,
                                 .on_activity = report_activity,
                                 .emit_message = move_emit_message,
                                 .context = move};
    qbr_status status = read_options(&move->options, sizeof move->options, options, error);
    if (status == QBR_OK)
        status = check_options(&move->options, error);
    if (move->options.keep) {
        move->options.atomic = true;
        move->engine.on_atomic_batch = export_on_batch;
        move->engine.before_atomic_commit = export_before_commit;
    }
    if (status != QBR_OK || move_open_endpoints(move, error) != QBR_OK) {
        destroy_move(move);
        return error->status;
    }
    prepare_forwarder(move);
    if (move->engine.source)
        move_engine_init(&move->engine);
    move->engine.progress.run = move->run_id[0] ? move->run_id : nullptr;
    *out = move;
    return QBR_OK;
}

static qbr_status run_engine(qbr_move *move, qbr_error *error)
{
    if (move->options.job != QBR_SYNC)
        return move_engine_run(&move->engine, error);
    move->reporter = sync_reporter_start(move->node, &move->options, &move->to);
    const qbr_status status = move_run_sync(move, error);
    sync_reporter_stop(move->reporter, status != QBR_OK || move->engine.progress.stopped);
    move->reporter = nullptr;
    return status;
}

/* An unreachable broker is not an error: the forwarder checks the queue before publishing. That
 * check is also the only check for the removal of a sync, where `allow_loss` would drop the
 * changes. */
static qbr_status check_broker_queue(const qbr_move *move, qbr_error *error)
{
    qb_queue queue;
    qbr_status status = QBR_OK;
    if (!move->options.allow_loss && !move->options.remove)
        status = location_check_retention(&move->to, move->probe, error);
    if (status == QBR_OK)
        status = move->probe->ops->describe(move->probe, &queue, error);
    move->probe->ops->disconnect(move->probe);
    if (status == QBR_OK || error->cause == QBR_CAUSE_NOT_FOUND ||
        error->cause == QBR_CAUSE_REFUSED || location_is_retention_error(error))
        return status;
    return QBR_OK;
}

/* A mistyped queue name would turn every item into a dead letter, so the queue is checked if its
 * peer or broker is reachable. */
static qbr_status check_remote_queue(qbr_move *move, qbr_error *error)
{
    qb_queue queue;
    if (move->probe)
        return check_broker_queue(move, error);
    if (location_describe_queue(&move->to, &queue, error) != QBR_OK)
        return error->cause == QBR_CAUSE_NOT_FOUND ? error->status : QBR_OK;
    move_set_header_limits(move, &queue);
    return qb_queue_check_arrival(
               &queue, &(qb_message){.target_queue_kind = (uint8_t)move->target_queue_kind},
               error) == QBR_OK
               ? QBR_OK
               : qb_error_set_status(error, QBR_FAILED);
}

/* The items are durable in the outgoing queue, so the job does not fail if they have to wait
 * there. */
static void *run_forwarder(void *context)
{
    qbr_move *move = context;
    qbr_error error;
    if (forwarder_run(&move->forwarder, &error) != QBR_OK)
        node_warn(move->node, error.message);
    return nullptr;
}

static qbr_status run_and_forward(qbr_move *move, qbr_error *error)
{
    const bool is_following = forwarder_is_following(&move->forwarder);
    pthread_t thread;
    if (move->to.is_remote && check_remote_queue(move, error) != QBR_OK)
        return error->status;
    if (move->options.dry_run)
        return run_engine(move, error);
    /* A broker is slower than any source, so forwarding runs concurrently from the start. */
    const bool runs_concurrently = is_following || location_is_broker(&move->to);
    move->forwarder.producer_active = runs_concurrently && !is_following;
    if (runs_concurrently && !qb_thread_start(&thread, run_forwarder, move))
        return qb_fail(error, QBR_FAILED, "cannot start the forwarding thread");
    const qbr_status status = run_engine(move, error);
    (is_following ? forwarder_stop : forwarder_end_input)(&move->forwarder);
    if (runs_concurrently)
        pthread_join(thread, nullptr);
    else
        run_forwarder(move);
    move->engine.progress.dead_lettered += move->forwarder.progress.dead_lettered;
    move->engine.progress.waiting = move->forwarder.progress.waiting;
    return status;
}

qbr_status qbr_move_run(qbr_move *move, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    if (move->started)
        return qb_fail(error, QBR_USAGE, "a move runs only once");
    move->started = true;
    move->export.record.started_at = qb_realtime_ms();
    if (options->job == QBR_FORWARD)
        return forwarder_run(&move->forwarder, error);
    const qbr_status status = move_needs_forwarder(move) && !move_is_uninstall_only(options)
                                  ? run_and_forward(move, error)
                                  : run_engine(move, error);
    export_finish(move, status == QBR_OK);
    if (status == QBR_OK || status == QBR_USAGE)
        return status;
    if (options->job == QBR_SYNC || (options->job == QBR_APPLY && !options->table))
        qb_error_add_prefix(error, "cannot %s", options->job == QBR_SYNC ? "sync" : "apply");
    else if (options->job == QBR_OFFER || options->job == QBR_TAKE || options->job == QBR_APPLY)
        qb_error_add_prefix(error, "cannot %s table \"%s\"",
                            options->job == QBR_OFFER  ? "offer from"
                            : options->job == QBR_TAKE ? "take into"
                                                       : "apply to",
                            options->table);
    return status;
}

void qbr_move_stop(qbr_move *move)
{
    qb_admin_interrupt(move->probe);
    forwarder_stop(&move->forwarder);
    if (move->engine.sink)
        move_engine_stop(&move->engine);
}

const qbr_progress *qbr_move_progress(const qbr_move *move)
{
    return move->options.job == QBR_FORWARD ? &move->forwarder.progress : &move->engine.progress;
}

void qbr_move_free(qbr_move *move)
{
    if (!move)
        return;
    forwarder_free(&move->forwarder);
    if (move->engine.source)
        move_engine_free(&move->engine);
    destroy_move(move);
}
