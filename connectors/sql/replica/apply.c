/* The sink that maintains a replica. One batch is staged while the previous batch is written, so
 * each worker has its own description of the tables. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "message/outbox.h"
#include "sql/commit/participant.h"
#include "sql/commit/session_pool.h"
#include "sql/replica/extended_writer.h"
#include "sql/replica/preparation.h"
#include "sql/replica/side_effects.h"

enum {
    WORKER_COUNT = 2
};

/* Has an element for each item of a batch, in the batch's arena. */
typedef struct staged_changes {
    sql_edit *edits;
    sql_change_details *details;
    size_t decoded_count; /* The elements that decode_batch() has set. */
} staged_changes;

typedef struct apply_worker {
    sql_worker base;
    sql_router router;
    staged_changes staged;
    qb_document document;
    sql_replica replica;
    sql_extended_writer extended_writer;
    const char *side_effect;       /* Of any target of the transaction, or nullptr. */
    bool has_enforced_constraints; /* Likewise. */
} apply_worker;

typedef struct apply_sink {
    sql_session_pool pool;
    const char *table_option; /* Or nullptr. */
    char replica_name[32];
} apply_sink;

static sql_router *get_router(apply_worker *worker)
{
    const apply_sink *sink = (apply_sink *)worker->base.base.endpoint;
    sql_router *router = &worker->router;
    router->session = sql_worker_get_session(&worker->base);
    router->settings = sink->pool.config.replica_settings;
    router->table_option = sink->table_option;
    router->dry_run = sink->pool.config.dry_run;
    router->allows_rounding = sink->pool.config.allows_rounding;
    router->allows_loss = sink->pool.config.allows_loss;
    router->fires_triggers = sink->pool.config.fires_triggers;
    return router;
}

static void convert_events(const qb_session *session, qb_batch *batch)
{
    const sql_table_config *config = &((const apply_sink *)session->endpoint)->pool.config;
    if (config->replica_settings->convert_events)
        config->replica_settings->convert_events(batch, config->allows_loss);
}

/* A tombstone only repeats the delete that precedes it. */
static bool is_tombstone(const qb_message *message)
{
    return message->body.size == 0 &&
           qb_headers_find(message->headers, qb_span_from_text(QB_NULL_BODY_HEADER)).data;
}

static staged_changes allocate_changes(qb_batch *batch)
{
    const size_t count = qb_batch_get_count(batch);
    return (staged_changes){
        .edits = qb_arena_alloc_array(&batch->arena, count, sizeof(sql_edit)),
        .details = qb_arena_alloc_array(&batch->arena, count, sizeof(sql_change_details))};
}

/* The edit at @p index must have only its target. */
static qbr_status read_edit(const apply_worker *worker, const staged_changes *staged,
                            qb_batch *batch, size_t index, const qb_change *change,
                            qbr_error *error)
{
    const qb_message *message = &qb_batch_get_item(batch, index)->message;
    sql_edit *edit = &staged->edits[index];
    staged->details[index] =
        (sql_change_details){.label = {message->id, change->key.json, change->after.json}};
    qbr_status status = sql_read_edit(edit, change, message->headers, &batch->arena, error);
    if (status == QBR_OK)
        status = sql_check_row_size(sql_worker_get_session(&worker->base), change->after.json.size,
                                    error);
    edit->row.item_index = index;
    return status;
}

/* Ends at the first change that stage_batch() would do more for than read its edit. A write uses
 * neither the targets' readers nor `document`. */
static void decode_batch(qb_session *self, qb_batch *batch)
{
    apply_worker *worker = (apply_worker *)self;
    staged_changes *staged = qb_arena_alloc_array(&batch->arena, 1, sizeof *staged);
    qbr_error ignored; /* stage_batch() reads that change again. */
    if (!staged)
        return;
    convert_events(self, batch);
    *staged = allocate_changes(batch);
    for (sql_target *target = worker->router.targets; target; target = target->next)
        target->replica.column_set = nullptr;
    for (size_t i = 0; i < qb_batch_get_count(batch) && !batch->arena.failed; i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        qb_change change;
        if (item->rejection ||
            qb_change_read(&change, &item->message, &worker->document, &batch->arena, &ignored) !=
                QBR_OK ||
            change.op == 't' || qb_change_has_obsolete_key(&change))
            break;
        const qb_change_source source = qb_change_get_source(&change);
        sql_target *target = sql_router_get_bound_target(&worker->router, &source);
        if (!target)
            break;
        staged->edits[i].target = &target->replica;
        if (read_edit(worker, staged, batch, i, &change, &ignored) != QBR_OK) {
            target->replica.row_reader.failed_column_number = 0;
            break;
        }
        staged->decoded_count++;
    }
    batch->decoded = staged;
}

/* In an extended transaction, a change whose values the table cannot hold is postponed. */
static qbr_status stage_edit(apply_worker *worker, qb_batch *batch, size_t index,
                             const qb_change *change, qbr_error *error)
{
    const qb_item *item = qb_batch_get_item(batch, index);
    sql_edit *edit = &worker->staged.edits[index];
    sql_change_details *details = &worker->staged.details[index];
    const qbr_status status = read_edit(worker, &worker->staged, batch, index, change, error);
    if (status != QBR_ITEM)
        return status;
    if (!batch->is_extended) {
        sql_add_change_context(error, edit->target, &details->label);
        return QBR_ITEM;
    }
    details->rejection = qb_arena_copy_text(&batch->arena, error->message);
    sql_read_keys(edit, details, change, item->message.headers, &batch->arena);
    return batch->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status fail_split_transaction(qbr_error *error)
{
    (void)qb_fail(
        error, QBR_ITEM,
        "its source transaction has further changes, which a broker's queue cannot keep together");
    qb_error_set_hint(
        error,
        "bring the changes to a local queue with \"qbridge move\" and apply them from there, "
        "or let readers see a part of a transaction with --allow-loss");
    return QBR_ITEM;
}

/* Applying such a change could overwrite or delete another row. Its edit has no target. */
static void skip_obsolete_change(sql_replica_settings *settings, const qb_change_source *source)
{
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER,
                 "table \"%.*s\": the source's key has changed, so its changes are skipped until "
                 "the sync sends a truncation and the rows",
                 QB_SPAN_ARGS(source->table));
    pthread_mutex_lock(&settings->mutex);
    sql_warn_once(settings, line.message);
    pthread_mutex_unlock(&settings->mutex);
}

static qbr_status stage_item(apply_worker *worker, qb_batch *batch, size_t index, qbr_error *error)
{
    const qb_message *message = &qb_batch_get_item(batch, index)->message;
    sql_edit *edit = &worker->staged.edits[index];
    sql_change_details *details = &worker->staged.details[index];
    qb_change change;
    sql_target *routed_target = nullptr;
    /* The first change of each target is routed and validated. */
    if (index < worker->staged.decoded_count && edit->target->is_key_validated &&
        !details->has_key_mismatch)
        return QBR_OK;
    *edit = (sql_edit){0};
    if (is_tombstone(message))
        return QBR_OK;
    if (qb_change_read(&change, message, &worker->document, &batch->arena, error) != QBR_OK)
        return error->status;
    const qb_change_source source = qb_change_get_source(&change);
    if (worker->router.settings->refuses_transactions && qb_change_has_successor(message))
        return fail_split_transaction(error);
    if (qb_change_has_obsolete_key(&change)) {
        skip_obsolete_change(worker->router.settings, &source);
        return QBR_OK;
    }
    if (sql_router_route_change(&worker->router, &source, &routed_target, error) != QBR_OK)
        return error->status;
    if (!routed_target)
        return QBR_OK;
    sql_replica_table *target = edit->target = &routed_target->replica;
    if (details->has_key_mismatch) {
        target->is_key_validated = false;
        return QBR_OK;
    }
    /* A source's key changes only with a truncation, which may bring the key that the table has. */
    if (!target->is_key_validated && change.op != 't' &&
        sql_validate_key(target, &change, &batch->arena, error) != QBR_OK) {
        if (error->status != QBR_ITEM || !batch->is_extended)
            return error->status;
        sql_set_key_mismatch(details, message->id, error->message, error->hint, &batch->arena);
        return batch->arena.failed ? qb_fail_memory(error) : QBR_OK;
    }
    target->is_key_validated = change.op != 't';
    return stage_edit(worker, batch, index, &change, error);
}

static qbr_status reject_change(sql_router *router, qb_batch *batch, size_t index, qbr_error cause,
                                qbr_error *error)
{
    /* The change may be valid for the current definition or binding of its table. */
    if (sql_router_verify_targets(router, error) != QBR_OK)
        return error->status;
    qb_batch_reject(batch, qb_batch_get_item(batch, index), &cause);
    return QBR_OK;
}

static qbr_status stage_batch(qb_session *self, qb_batch *batch, qbr_error *error)
{
    apply_worker *worker = (apply_worker *)self;
    sql_router *router = get_router(worker);
    sql_router_begin_batch(router);
    if (!router->session->in_tx) {
        sql_reset_extended_writer(&worker->extended_writer);
        worker->side_effect = nullptr;
        worker->has_enforced_constraints = false;
    }
    if (!router->fires_triggers && sql_disable_foreign_keys(router->session, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < qb_batch_get_count(batch) && !qb_batch_get_item(batch, i)->rejection;
         i++) {
        const qbr_status status = stage_item(worker, batch, i, error);
        worker->staged.details[i].prefix_count = qb_batch_get_item(batch, i)->prefix_count;
        if (status == QBR_ITEM)
            return reject_change(router, batch, i, *error, error);
        if (status != QBR_OK)
            return status;
    }
    return sql_router_store_bindings(router, error);
}

static qbr_status prepare_and_stage(qb_session *self, qb_batch *batch, qbr_error *error)
{
    apply_worker *worker = (apply_worker *)self;
    sql_router *router = get_router(worker);
    convert_events(self, batch);
    /* The targets stay cached only until the transaction ends, so a second call decodes again. */
    worker->staged = batch->decoded ? *(staged_changes *)batch->decoded : allocate_changes(batch);
    batch->decoded = nullptr;
    if (batch->arena.failed)
        return qb_fail_memory(error);
    if (sql_prepare_tables(router, batch, worker->staged.details, error) != QBR_OK ||
        stage_batch(self, batch, error) != QBR_OK)
        return error->status;
    return sql_complete_staging(router, batch, error);
}

/* Joins @p tx, and disables or defers what the targets in @p range need. */
static qbr_status begin_write(apply_worker *worker, xa_tx *tx, const qb_batch *batch,
                              qb_range range, qbr_error *error)
{
    sql_session *session = worker->replica.inserter.session = sql_worker_get_session(&worker->base);
    bool needs_replica_role = false;
    if (xa_tx_join(tx, &session->resource, error) != QBR_OK)
        return error->status;
    for (size_t i = range.from; i < range.to; i++) {
        sql_edit *edit = &worker->staged.edits[i];
        if (!edit->target)
            continue;
        edit->is_duplicate = qb_batch_get_item(batch, i)->skip_reason == QB_SKIP_DUPLICATE;
        needs_replica_role |= edit->target->needs_replica_role;
        worker->has_enforced_constraints |= edit->target->has_enforced_constraints;
        if (edit->target->side_effect)
            worker->side_effect = edit->target->side_effect;
    }
    if (worker->has_enforced_constraints)
        sql_defer_constraints(session);
    return needs_replica_role ? sql_set_replica_role(session, error) : QBR_OK;
}

static qbr_status write_range(apply_worker *worker, const qb_batch *batch, qb_range range,
                              qbr_error *error)
{
    sql_session *session = worker->replica.inserter.session;
    sql_set_savepoint(session, batch->use_savepoints);
    qbr_status status = sql_replica_write(&worker->replica, worker->staged.edits, range, error);
    if (status == QBR_OK && worker->side_effect)
        status = sql_check_deferred(session, worker->side_effect, error);
    if (status == QBR_ITEM && range.to - range.from == 1 &&
        worker->staged.edits[range.from].target) {
        const sql_replica_table *target = worker->staged.edits[range.from].target;
        sql_explain_write_error(session, target, worker->staged.details[range.from].label.row,
                                error);
        sql_add_change_context(error, target, &worker->staged.details[range.from].label);
    }
    return sql_end_savepoint(session, batch->use_savepoints, status, error);
}

static qbr_status finish_transaction(qb_session *self, bool is_drained, qb_blocker *blocker,
                                     qbr_error *error)
{
    apply_worker *worker = (apply_worker *)self;
    sql_session *session = sql_worker_get_session(&worker->base);
    if (sql_finish_extended(&worker->extended_writer, is_drained, blocker, error) != QBR_OK)
        return error->status;
    blocker->awaits_items = true;
    sql_set_savepoint(session, true);
    const qbr_status status = sql_check_deferred(session, worker->side_effect, error);
    if (status == QBR_ITEM && worker->has_enforced_constraints)
        sql_set_side_effect_hint(session, error);
    return sql_end_savepoint(session, true, status, error);
}

static qbr_status put_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    apply_worker *worker = (apply_worker *)self;
    sql_session *session = sql_worker_get_session(&worker->base);
    qbr_error recheck_error;
    if (begin_write(worker, tx, batch, *range, error) != QBR_OK)
        return error->status;
    worker->extended_writer.replica = &worker->replica;
    worker->extended_writer.fires_triggers = worker->router.fires_triggers;
    const qbr_status status =
        batch->is_extended
            ? sql_write_extended(&worker->extended_writer, worker->staged.edits,
                                 worker->staged.details, qb_batch_get_count(batch), error)
            : write_range(worker, batch, *range, error);
    if (status == QBR_OK)
        return sql_router_verify_targets(&worker->router, error);
    /* If the statement failed because a table changed, report QBR_CAUSE_OUTDATED instead. */
    if (status == QBR_FAILED && sql_restart_branch(session, &recheck_error) == QBR_OK &&
        sql_router_verify_targets(&worker->router, &recheck_error) == QBR_TRANSIENT)
        *error = recheck_error;
    return error->status;
}

static qbr_status plan_sink(sql_session_pool *pool, qbr_error *error)
{
    apply_sink *sink = (apply_sink *)pool;
    sql_target *named_target = nullptr;
    for (qb_session *worker = pool->endpoint.sessions; worker; worker = worker->next)
        sql_router_free(&((apply_worker *)worker)->router);
    pool->sink.serial_puts = true;
    pool->endpoint.max_sessions = WORKER_COUNT;
    const qbr_status status =
        sink->table_option
            ? sql_router_open_target(get_router((apply_worker *)pool->endpoint.sessions),
                                     sink->table_option, &named_target, error)
            : QBR_OK;
    pool->table.uses_notify = named_target && named_target->replica.table.uses_notify;
    const bool will_be_created = status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND &&
                                 pool->config.replica_settings->creates_tables;
    return will_be_created ? QBR_OK : status;
}

static void clear_worker(qb_session *self)
{
    apply_worker *worker = (apply_worker *)self;
    sql_router_free(&worker->router);
    qb_document_free(&worker->document);
    sql_replica_free(&worker->replica);
    sql_reset_extended_writer(&worker->extended_writer);
    sql_worker_disconnect(&worker->base);
}

/* Applies that write to different tables need different offsets. */
static void format_replica_name(apply_sink *sink, const sql_table_config *config)
{
    const sql_mapping *mapping = &config->replica_settings->mapping;
    uint64_t hash = config->table ? qb_span_hash(qb_span_from_text(config->table), 0) : 0;
    for (size_t i = 0; i < mapping->rules.count; i++) {
        const sql_mapping_rule *rule = &mapping->rules.items[i];
        if (!*rule->field)
            hash +=
                qb_span_hash(qb_span_from_text(rule->spelling), sql_hash_table_name(rule->source));
    }
    snprintf(sink->replica_name, sizeof sink->replica_name,
             hash ? "(replica_%016" PRIx64 ")" : "(replica)", hash);
}

qbr_status sql_apply_sink_create(qb_sink **out, const sql_table_config *config, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(apply_worker),
                                                 .connect = sql_session_pool_connect,
                                                 .connect_session = sql_worker_connect,
                                                 .clear_session = clear_worker,
                                                 .handle_error = sql_session_pool_handle_error,
                                                 .get_resource = sql_session_pool_get_resource,
                                                 .close = sql_session_pool_close};
    static const qb_sink_ops ops = {.decode = decode_batch,
                                    .stage = prepare_and_stage,
                                    .deduplicate = sql_worker_deduplicate,
                                    .read_offsets = sql_worker_read_offsets,
                                    .write_offsets = sql_worker_write_offsets,
                                    .put = put_batch,
                                    .finish = finish_transaction};
    apply_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    sink->pool = (sql_session_pool){
        .sink = {.endpoint = {.ops = &endpoint_ops, .is_database = true}, .ops = &ops},
        .config = *config,
        .replica_name = sink->replica_name,
        .plan = plan_sink};
    format_replica_name(sink, config);
    sink->pool.config.table = nullptr;
    sink->table_option = config->table;
    *out = &sink->pool.sink;
    return QBR_OK;
}
