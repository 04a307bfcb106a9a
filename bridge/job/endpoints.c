/* Opens the source and the sink of each job. */
#include "job/job.h"

#include <stdio.h>
#include <strings.h>

#include "base/timestamp.h"
#include "client/message.h"
#include "debezium/event_read.h"
#include "job/callback_sink.h"
#include "local/replay.h"
#include "local/sink.h"
#include "message/outbox.h"
#include "node/address.h"
#include "store/queue/history.h"

static_assert((int)QBR_COMMIT_XA == SQL_COMMIT_XA && (int)QBR_COMMIT_MARKER == SQL_COMMIT_MARKER &&
                  (int)QBR_CONFLICT_UPDATE == SQL_CONFLICT_UPDATE &&
                  (int)QBR_CONFLICT_DISCARD == SQL_CONFLICT_DISCARD,
              "these columns are converted by casts");

/* An age that equals the retention is converted to a time just before the history starts. */
static constexpr int64_t RETENTION_TOLERANCE_MS = 1000;

/* With a broker as the source, QBR_COMMIT_AUTO selects a marker: the broker does not take part in
 * two-phase commit, and a branch that a dead process left prepared would block other processes from
 * its messages. */
sql_table_config move_make_table_config(const qbr_move *move)
{
    const qbr_move_options *options = &move->options;
    const bool has_inbox = move->engine.source && move->engine.source->at_least_once;
    const bool has_offsets = move->engine.source && move->engine.source->stores_offsets;
    const qbr_commit commit = (has_inbox || has_offsets) && options->commit == QBR_COMMIT_AUTO
                                  ? QBR_COMMIT_MARKER
                                  : node_resolve_commit_mode(move->node, options->commit);
    return (sql_table_config){options->wait_ms == QBR_WAIT_FOREVER ? address_connect_with_timeout
                                                                   : address_connect,
                              options->database,
                              options->table,
                              (sql_commit_mode)commit,
                              options->dry_run,
                              has_inbox,
                              options->round,
                              options->allow_loss,
                              options->fire_triggers,
                              nullptr,
                              false,
                              options->includes,
                              has_offsets};
}

static qbr_status open_table(qbr_move *move, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    const sql_table_config config = move_make_table_config(move);
    if (options->atomic) {
        const qb_id id = qb_id_generate(&(qb_id_generator){0});
        qb_id_format(&id, move->run_id);
        qb_headers_add(&move->headers, qb_span_from_text(QB_RUN_ID_HEADER),
                       qb_span_from_text(move->run_id));
    }
    const sql_source_options source_options = {
        options->where,
        options->set,
        options->order_by,
        options->columns,
        options->subject,
        options->allow_loss,
        options->limit,
        options->format == QBR_FORMAT_XML,
        options->xml_root,
        .headers = qb_buffer_get_span(&move->headers),

        .select = options->select,
        .keeps_rows = options->keep,
        .body_column = options->body,
        .properties = {.group = options->group,
                       .headers = options->headers,
                       .headers_column = options->headers_column,
                       .content_type = options->content_type},
        .max_body = (size_t)move->to.queue.max_body,
        .warn = move_log_warning,
        .context = move};
    return move->headers.failed
               ? qb_fail_memory(error)
               : sql_source_create(&move->engine.source, &config, &source_options, error);
}

static qbr_status open_history(qbr_move *move, const queue_location *from,
                               const qb_conditions *conditions, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    const qb_queue *queue = &from->queue;
    if (from->is_remote || queue->is_topic)
        return qb_fail(error, QBR_USAGE, "only a queue of this node has a history to replay");
    if (queue->retain_ms == 0) {
        (void)qb_fail(error, QBR_FAILED, "queue \"%s\" has no history to replay", queue->name);
        qb_error_set_hint(error,
                          "\"qbridge queue set %s --retain 7d\" keeps what leaves it from now on",
                          queue->name);
        return QBR_FAILED;
    }
    if (options->since < queue->retained_since - RETENTION_TOLERANCE_MS) {
        qb_buffer line = {0};
        qb_buffer_printf(
            &line,
            "the replay omits any message that left queue \"%s\" before its history starts, at ",
            queue->name);
        qb_timestamp_format(&line, queue->retained_since);
        node_warn(move->node, qb_buffer_get_text(&line));
        qb_buffer_free(&line);
    }
    return local_replay_open(&move->engine.source, move->node->store, queue, conditions,
                             options->since < queue->retained_since ? queue->retained_since
                                                                    : options->since,
                             options->until != 0 ? options->until : qb_realtime_ms() + 1, error);
}

static qb_exit make_exit(const qbr_move *move)
{
    const qbr_move_options *options = &move->options;
    if (options->job == QBR_TAKE || options->job == QBR_APPLY)
        return qb_exit_make(QB_EXIT_TAKEN, options->table);
    if (options->job == QBR_DELIVER)
        return qb_exit_make(QB_EXIT_RECEIVED, nullptr);
    return qb_exit_make(QB_EXIT_MOVED, move->to.node ? location_get_address(&move->to) : nullptr);
}

static qbr_status open_source(qbr_move *move, queue_location *from, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    qb_conditions conditions;
    if (options->job == QBR_OFFER)
        return open_table(move, error);
    if (options->job == QBR_SYNC)
        return move_open_sync(move, error);

    if (read_selector(&conditions, options->selector, error) != QBR_OK ||
        location_resolve(from, move->node, options->from, error) != QBR_OK)
        return error->status;
    if (options->job == QBR_REPLAY)
        return open_history(move, from, &conditions, error);
    if (options->job == QBR_REQUEUE && !qb_queue_is_dead_letter(&from->queue))
        return qb_fail(error, QBR_USAGE, "queue \"%s\" does not hold this node's dead letters",
                       location_get_address(from));
    if (options->atomic && from->is_remote)
        return qb_fail(error, QBR_USAGE,
                       "--atomic cannot read a queue on a peer or a broker; move the messages to a "
                       "local queue first");

    if (options->dry_run && location_check_can_peek(from, error) != QBR_OK)
        return error->status;

    const qb_exit exit = make_exit(move);
    qb_source_options source_options = {
        .conditions = &conditions,
        .exit = &exit,
        .is_atomic = options->atomic,
        .is_following = options->wait_ms == QBR_WAIT_FOREVER,
        .is_read_only = options->dry_run && location_has_capability(from, QB_CAN_REREAD),
        .limit = options->limit,
        .destination = move->to.node ? &move->to.queue : nullptr};
    const uint64_t hash = qb_span_hash(qb_span_from_text(conditions.subject),
                                       qb_span_hash(qb_span_from_text(from->queue.name), 0));
    /* A delivery precedes its commit, so two jobs that read the same items would both deliver. A
     * replica's own offsets keep its changes in order. */
    if (location_has_capability(from, QB_CAN_REREAD)
            ? options->job == QBR_DELIVER && !source_options.is_following
            : options->job == QBR_APPLY)
        source_options.exclusive_lock_id = hash >> 3 | 1;
    if (options->job == QBR_APPLY) {
        source_options.order = QB_WITHOUT_GAPS;
        source_options.keeps_transactions = !options->dry_run;
    }
    return location_open_source(&move->engine.source, from, &source_options, error);
}

/* A sync that omits --format by mistake would be a second one, and mix two formats in the topic. */
static qbr_status check_format_unused(qbr_node *node, const char *address, qbr_error *error)
{
    queue_location location;
    qb_queue outgoing_queue;
    if (location_resolve(&location, node, address, error) != QBR_OK)
        return error->status;
    if (qb_queue_find(node->store, location.queue.name, &outgoing_queue, error) != QBR_OK)
        return error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : error->status;
    (void)qb_fail(error, QBR_USAGE, "this node sends Debezium's events to the topic");
    qb_error_set_hint(error,
                      "add --format debezium, or else remove that sync and delete the queue %s",
                      location.queue.name);
    return QBR_USAGE;
}

/* The format is part of the address, so that any forwarder knows it. */
static qbr_status resolve_destination(qbr_move *move, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    queue_location *to = &move->to;
    char address[QB_QUEUE_NAME_SIZE + 32];
    const qbr_status status = location_resolve(
        to, move->node, options->job == QBR_REPLAY && !options->to ? options->from : options->to,
        error);
    if (status == QBR_OK && to->needs_definitions && options->job != QBR_SYNC &&
        options->job != QBR_FORWARD && options->job != QBR_MOVE)
        return qb_fail(error, QBR_USAGE, "only a sync sends Debezium's events");
    if (status != QBR_OK || options->job != QBR_SYNC || to->needs_definitions)
        return status;
    const bool is_requested = options->format == QBR_FORMAT_DEBEZIUM;
    if (!location_has_capability(to, QB_CAN_WRITE_DEBEZIUM))
        return is_requested
                   ? qb_fail(error, QBR_USAGE,
                             "--format debezium needs the keys and tombstones of a Kafka topic")
                   : QBR_OK;
    snprintf(address, sizeof address, "%s%cformat=debezium", options->to,
             strchr(options->to, '?') ? '&' : '?');
    return is_requested      ? location_resolve(to, move->node, address, error)
           : options->remove ? QBR_OK
                             : check_format_unused(move->node, address, error);
}

static qbr_status find_destination(qbr_move *move, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    const bool optional = options->job == QBR_REQUEUE || options->job == QBR_FORWARD;
    queue_address parsed;
    if (options->job == QBR_TAKE || options->job == QBR_APPLY || options->job == QBR_DELIVER ||
        (optional && !options->to))
        return QBR_OK;
    const qbr_status status = resolve_destination(move, error);
    if (status == QBR_OK && options->job == QBR_FORWARD && !move_needs_forwarder(move))
        return qb_fail(error, QBR_USAGE, "queue \"%s\" is not on a peer or a broker",
                       move->to.queue.name);
    if (status == QBR_OK && location_is_broker(&move->to) && options->job != QBR_FORWARD)
        return location_open_admin(&move->probe, &move->to, error);
    if (status == QBR_OK || !move_is_uninstall_only(options) ||
        address_parse_queue(&parsed, options->to, error) != QBR_OK)
        return status;
    /* A sync can still be removed after its queue or peer is gone. */
    snprintf(move->to.queue.name, sizeof move->to.queue.name, "%s%s%.*s", parsed.host,
             parsed.host[0] ? "/" : "", QB_MAX_NAME_LENGTH, parsed.name);
    return QBR_OK;
}

static qbr_status open_queue_sink(qbr_move *move, const queue_location *from, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    queue_location *to = &move->to;
    /* A remote source checks the queue kind when fetched. */
    const bool transactional = (from->is_remote ? to : from)->queue.kind == QB_TRANSACTIONAL;
    if (location_check_send(to, transactional, error) != QBR_OK)
        return error->status;
    const char *source_name = options->job == QBR_REPLAY ? "" : from->queue.name;
    if (strcasecmp(to->queue.name, source_name) == 0)
        return qb_fail(error, QBR_USAGE, "queue \"%s\" cannot be moved into itself",
                       location_get_address(to));
    if (to->is_remote)
        move->target_queue_kind = from->is_remote || qb_queue_get_destination(&from->queue)
                                      ? QB_TARGET_ANY
                                  : transactional ? QB_TARGET_TRANSACTIONAL
                                                  : QB_TARGET_NON_TRANSACTIONAL;
    if (!options->dry_run && location_ensure_outgoing_queue(to, error) != QBR_OK)
        return error->status;
    /* Messages in a broker's outgoing queue may have reached the broker already, so they keep their
     * delivery nonce. */
    const bool starts_delivery =
        !from->node || (!from->is_remote && qb_is_broker_outgoing_name(from->queue.name));
    /* A change that a sync rejects without stopping becomes a dead letter. */
    local_sink_options sink_options = {.target_queue_kind = move->target_queue_kind,
                                       .provenance = starts_delivery ? QB_FIRST_DELIVERY : QB_MOVED,
                                       .stores_dead_letters = options->job == QBR_SYNC,
                                       .is_dry_run = options->dry_run,
                                       .is_atomic = options->atomic,
                                       .source_name = source_name};
    if (options->job == QBR_REQUEUE || options->job == QBR_REPLAY)
        sink_options.provenance = QB_REQUEUED;
    return local_sink_open(&move->engine.sink, move->node->store, &to->queue, &sink_options, error);
}

static qbr_status print_ddl(void *move, const char *statement, qbr_error *error)
{
    qb_buffer body = {0};
    qb_buffer_printf(&body, "%s;\n", statement);
    const qb_message message = {.body = qb_span_from_text(qb_buffer_get_text(&body)),
                                .content_type = qb_span_from_text(QBR_SQL_TYPE)};
    const qbr_status status =
        body.failed ? qb_fail_memory(error)
                    : move_emit_message(&((qbr_move *)move)->options, &message, error);
    qb_buffer_free(&body);
    return status;
}

static qbr_status open_apply_sink(qbr_move *move, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    sql_replica_settings *settings = &move->replica_settings;
    sql_table_config config = move_make_table_config(move);
    qb_conditions conditions;
    if (read_selector(&conditions, options->selector, error) != QBR_OK ||
        sql_mapping_parse(&settings->mapping, options->table_maps, options->column_maps, error) !=
            QBR_OK)
        return error->status;
    settings->creates_tables = options->create_tables;
    settings->has_selector = conditions.subject || conditions.ids || conditions.fields;
    settings->refuses_transactions =
        !move->engine.source->keeps_transactions && !options->dry_run && !options->allow_loss;
    settings->convert_events = debezium_read_events;
    settings->context = move;
    settings->warn = move_log_warning;
    settings->print_ddl = print_ddl;
    config.replica_settings = settings;
    return sql_apply_sink_create(&move->engine.sink, &config, error);
}

static qbr_status open_sink(qbr_move *move, const queue_location *from, qbr_error *error)
{
    const qbr_move_options *options = &move->options;
    const sql_table_config config = move_make_table_config(move);
    qb_sink **sink = &move->engine.sink;
    if (options->job == QBR_TAKE)
        return sql_sink_create(sink, &config, (sql_conflict_policy)options->on_conflict,
                               &(qb_mapping_options){options->body, options->column_maps,
                                                     options->epochs,
                                                     options->ignore_unknown_fields},
                               error);
    if (options->job == QBR_APPLY)
        return open_apply_sink(move, error);
    if (options->job == QBR_DELIVER || move_is_uninstall_only(options))
        return callback_sink_open(sink, move->node->store, options, error);
    if (options->job == QBR_REQUEUE && !options->to)
        return local_sink_open(sink, move->node->store, nullptr,
                               &(local_sink_options){.target_queue_kind = QB_TARGET_TRANSACTIONAL,
                                                     .provenance = QB_REQUEUED,
                                                     .is_dry_run = options->dry_run},
                               error);
    return open_queue_sink(move, from, error);
}

qbr_status move_open_endpoints(qbr_move *move, qbr_error *error)
{
    queue_location from = {.queue.kind = QB_TRANSACTIONAL}; /* A table source is transactional. */
    const qbr_status status = find_destination(move, error);
    if (status != QBR_OK || move->options.job == QBR_FORWARD)
        return status;
    return open_source(move, &from, error) == QBR_OK ? open_sink(move, &from, error)
                                                     : error->status;
}
