/* Compares the tables with their stored states. A difference becomes a transition, which takes
 * effect once the stream has passed every change from before the comparison. */
#include "wal/state.h"

#include "sql/capture/restored_options.h"
#include "sql/capture/selection.h"
#include "wal/evaluation.h"

#define MISSED_CHANGES "changes may have been missed"

qbr_status wal_make_state(wal_source *source, sync_table *table, const char *capture,
                          wal_table_state *out, qbr_error *error)
{
    out->capture = qb_arena_copy_text(&out->arena, capture);
    out->definition = qb_arena_copy_text(&out->arena, table->definition);
    return out->arena.failed ? qb_fail_memory(error)
                             : wal_build_query(&source->log, table, out, error);
}

static bool has_lost_leaf(const wal_table_state *stored, const wal_table_state *current)
{
    for (size_t i = 0; i < stored->leaves.count; i++) {
        const wal_leaf *leaf = wal_find_leaf(current, stored->leaves.items[i].id);
        if (!leaf || leaf->version != stored->leaves.items[i].version)
            return true;
    }
    return false;
}

/* Sets @p plan to what @p description requires, whose capture and leaves are in @p current. */
static qbr_status compare_table(wal_source *source, const wal_table_state *stored,
                                const wal_table_state *current, sync_table *description,
                                sync_plan *plan, qbr_error *error)
{
    sync_layout layout = {0};
    const bool is_replaced = strcmp(stored->capture, current->capture) != 0;
    /* A reset of the slot has been reported, and leaves no capture. */
    if (stored->has_gap || has_lost_leaf(stored, current)) {
        *plan =
            (sync_plan){.action = SYNC_TRUNCATE, .reason = is_replaced ? nullptr : MISSED_CHANGES};
        return QBR_OK;
    }
    if (sync_read_layout(&layout, stored->definition, &description->table.arena, error) != QBR_OK ||
        sync_compare_columns(&source->log, &layout, description, plan, error) != QBR_OK)
        return error->status;
    if (is_replaced && plan->action != SYNC_TRUNCATE)
        *plan = (sync_plan){.action = SYNC_TRUNCATE};
    return QBR_OK;
}

qbr_status wal_check_complete(wal_source *source, const sync_capture *capture, sync_table *table,
                              bool *is_complete, qbr_error *error)
{
    const wal_table *stored = wal_find_table(&source->progress, capture->source);
    wal_table_state current = {.capture = capture->id};
    sync_plan plan = {0};
    bool has_unpublished = false;
    *is_complete = false;
    if (!wal_table_is_complete(stored))
        return QBR_OK;
    qbr_status status = wal_read_leaves(source, table, &current, &has_unpublished, error);
    if (status == QBR_OK)
        status = compare_table(source, &stored->state, &current, table, &plan, error);
    *is_complete = status == QBR_OK && !has_unpublished && plan.action < SYNC_RESEND &&
                   current.leaves.count == stored->state.leaves.count;
    wal_table_state_free(&current);
    return status;
}

static qbr_status update_leaves(wal_source *source, const sync_capture *capture, sync_table *table,
                                wal_table_state *out, qbr_error *error)
{
    sync_log *log = &source->log;
    bool has_unpublished = false;
    qbr_status status = wal_read_leaves(source, table, out, &has_unpublished, error);
    if (status != QBR_OK || !has_unpublished)
        return status;
    status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = wal_publish_leaves(source, table, capture->last_key, error);
    if (sync_end_trigger_change(log, table->vars, status, error) != QBR_OK)
        return error->status;
    out->leaves.count = 0;
    return wal_read_leaves(source, table, out, &has_unpublished, error);
}

static wal_transition select_transition(const wal_table *table, const sync_capture *capture,
                                        const sync_plan *plan)
{
    if (!table->state.definition)
        return sync_has_state(capture, WAL_STATE_NEW) && !table->was_interrupted ? WAL_RESEND
                                                                                 : WAL_TRUNCATE;
    if (plan->action == SYNC_TRUNCATE)
        return WAL_TRUNCATE;
    if (plan->action == SYNC_RESEND)
        return WAL_RESEND;
    return WAL_UPDATE;
}

static qbr_status plan_transition(wal_source *source, const sync_capture *capture, wal_table *table,
                                  qbr_error *error)
{
    sync_log *log = &source->log;
    sync_table *description = table->description;
    sync_plan plan = {0};
    if (update_leaves(source, capture, description, &table->next, error) != QBR_OK ||
        sync_run_check(log, "sync/access.sql", description->vars, error) != QBR_OK ||
        wal_make_state(source, description, capture->id, &table->next, error) != QBR_OK ||
        (table->state.definition &&
         compare_table(source, &table->state, &table->next, description, &plan, error) != QBR_OK) ||
        (plan.action >= SYNC_RESEND && sync_check_risks(log, description, false, error) != QBR_OK))
        return error->status;
    table->transition = select_transition(table, capture, &plan);
    table->reason = plan.reason;
    /* The copy reads a key as the stream has it, and so must not convert the key back. */
    for (size_t i = 0; i < description->table.column_count; i++)
        if (description->table.sql[i].is_money)
            description->table.sql[i].write = nullptr;
    return QBR_OK;
}

/* A table that is gone or skipped has a state with no leaf and no capture, which a table of that
 * name later replaces with a truncation. @p warning and @p skip_reason may be nullptr. */
static qbr_status plan_absence(wal_source *source, const sync_capture *capture, wal_table *table,
                               const char *warning, const char *skip_reason, qbr_error *error)
{
    wal_table_state_free(&table->next);
    wal_free_description(table);
    if (table->state.capture && !table->state.capture[0] && !table->state.has_gap &&
        qb_text_equal(table->state.skip_reason, skip_reason))
        return QBR_OK;
    table->transition = WAL_UPDATE;
    table->next.capture = "";
    table->next.skip_reason = qb_arena_copy_text(&table->next.arena, skip_reason);
    table->next.definition = qb_arena_copy_text(&table->next.arena, capture->definition);
    sync_layout layout = {0};
    if (sync_read_layout(&layout, capture->definition, &table->next.arena, error) != QBR_OK)
        return error->status;
    if (warning)
        sync_report_warning(&source->log, layout.table.data, warning);
    return QBR_OK;
}

/* Plans the absence of the table of @p capture because of @p error, and returns QBR_FAILED. */
static qbr_status plan_skip(wal_source *source, const sync_capture *capture, qbr_error *error)
{
    qbr_error absence_error;
    if (plan_absence(source, capture, wal_find_table(&source->progress, capture->source), nullptr,
                     error->message, &absence_error) != QBR_OK)
        *error = absence_error;
    return qb_error_set_status(error, QBR_FAILED);
}

/* Describing a table takes ten queries, so that is repeated only if this number has changed. */
static qbr_status read_table_version(const wal_source *source, const wal_table *table,
                                     uint64_t *out, qbr_error *error)
{
    /* Has no `options.schema`, whose tables would count too. */
    sync_log log = {.session = source->log.session};
    const char *name = table->source;
    const qbr_status status = sync_read_catalog_version(
        &log, &(sync_name_vector){.items = &name, .count = 1}, out, error);
    *out += table->leaves_version;
    return status;
}

static qbr_status reconcile_capture(wal_source *source, const sync_capture *capture,
                                    qbr_error *error)
{
    wal_table *table = wal_find_table(&source->progress, capture->source);
    if (table->is_partition)
        return plan_absence(source, capture, table,
                            "the table is now a partition, so its rows are sent as its parent's",
                            nullptr, error);
    uint64_t version = 0;
    if (read_table_version(source, table, &version, error) != QBR_OK)
        return error->status;
    if (version == table->compared_version && wal_table_is_complete(table) &&
        strcmp(table->state.capture, capture->id) == 0)
        return QBR_OK;
    table->compared_version = version;
    if (!(table->description = calloc(1, sizeof *table->description)))
        return qb_fail_memory(error);
    qbr_status status = sync_describe_capture(&source->log, capture, table->description, error);
    if (status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND)
        return plan_absence(
            source, capture, table,
            "the table no longer exists; if the table is recreated, all rows will be sent again",
            nullptr, error);
    if (status == QBR_OK)
        status = plan_transition(source, capture, table, error);
    if (status == QBR_OK || status == QBR_TRANSIENT)
        return status;
    error->cause = QBR_CAUSE_OTHER;
    qb_error_add_prefix(error, "table %s", capture->source);
    return plan_skip(source, capture, error);
}

/* If a table of the schema is skipped, it is treated as absent until it can be synced again.
 * @p context is a bool, which is set if a table is added. */
static qbr_status reconcile_named_table(sync_log *log, sync_named_table *named, void *context,
                                        qbr_error *error)
{
    const bool was_started = named->is_started;
    const qbr_status status = wal_add_named_table(log, named, nullptr, error);
    const sync_capture *capture = sync_find_current_capture(log, named->name);
    if (status == QBR_OK && was_started)
        return capture ? reconcile_capture(log->owner, capture, error) : QBR_OK;
    *(bool *)context |= status == QBR_OK;
    return status == QBR_FAILED && capture ? plan_skip(log->owner, capture, error) : status;
}

/* Discards the planned transitions. A table that is not in the registry was removed together with
 * its pending changes. */
static void reset_tables(wal_source *source)
{
    sync_discard_descriptions(&source->log, nullptr); /* They predate `catalog_version`. */
    wal_copy_reset(&source->copy);
    source->stream.relations.generation++;
    for (size_t i = 0; i < source->progress.tables.count; i++) {
        wal_table *table = source->progress.tables.items[i];
        wal_table_state_free(&table->next);
        wal_free_description(table);
        if (table->transition != WAL_NO_TRANSITION)
            table->compared_version = 0;
        table->transition = WAL_NO_TRANSITION;
        table->reason = nullptr;
        if (table->state.definition && !sync_find_capture(&source->log, table->source)) {
            wal_table_state_free(&table->state);
            table->is_dirty = true;
        }
    }
}

/* Every capture releases its former relations first, since another may be about to publish them. */
static qbr_status release_relations(wal_source *source, qbr_error *error)
{
    const sync_log *log = &source->log;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        wal_table *table = wal_get_or_create_table(&source->progress, capture->source);
        if (!table)
            return qb_fail_memory(error);
        if (sync_has_state(capture, "removed"))
            table->transition = WAL_DELETE;
        if (sync_is_current(capture) && wal_release_former(source, capture, table, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

static qbr_status reconcile_captures(wal_source *source, bool *has_added_table, qbr_error *error)
{
    sync_log *log = &source->log;
    reset_tables(source);
    if (release_relations(source, error) != QBR_OK ||
        (!log->options.remove &&
         sync_start_named_tables(log, reconcile_named_table, has_added_table, error) != QBR_OK))
        return error->status;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        if (sync_is_current(capture) && !sync_find_named_table(log, capture->source) &&
            reconcile_capture(source, capture, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

qbr_status wal_read_catalog_version(wal_source *source, uint64_t *out, qbr_error *error)
{
    sync_log *log = &source->log;
    sync_name_vector names = {0};
    for (size_t i = 0; sync_get_capture(log, i); i++)
        QB_VECTOR_ADD(&names, sync_get_capture(log, i)->source);
    const qbr_status status =
        names.failed ? qb_fail_memory(error) : sync_read_catalog_version(log, &names, out, error);
    QB_VECTOR_FREE(&names);
    if (status != QBR_OK)
        return status;
    return sql_execute_template(
        log->session, sql_get_dialect_file(log->session->dialect, "wal/version.sql"),
        SQL_VARS({"registry", log->registry}, {"log_name", log->name}),
        &(sql_statement){.on_row = sql_hash_row, .context = out, .is_reused = true}, error);
}

static qbr_status load_catalog(wal_source *source, qbr_error *error)
{
    if (sync_load_captures(&source->log, error) != QBR_OK ||
        wal_read_catalog_version(source, &source->catalog_version, error) != QBR_OK ||
        wal_read_installation(source, error) != QBR_OK)
        return error->status;
    if (source->installation.publication_version != source->progress.position.publication_version)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "the publication has changed");
    return wal_repair_registry(source, error);
}

/* A table that has appeared in the schema may be the parent of another, so adding one starts the
 * comparison again. */
qbr_status wal_reconcile_tables(wal_source *source, qbr_error *error)
{
    for (bool has_added_table = true; has_added_table;) {
        has_added_table = false;
        if (load_catalog(source, error) != QBR_OK ||
            reconcile_captures(source, &has_added_table, error) != QBR_OK)
            return error->status;
    }
    if (sync_check_restored_options(&source->log, error) != QBR_OK)
        return error->status;
    return wal_create_barrier(source->log.session, &source->transition_lsn, error);
}

/* Keeps the progress of the copy. The leaf that `last_key` belongs to stays the first to copy. */
static void transfer_copy_progress(wal_table_state *next, wal_table_state *previous)
{
    for (size_t i = 0; i < previous->leaves.count && next->leaves.count > 0; i++) {
        wal_leaf *leaf = wal_find_leaf(next, previous->leaves.items[i].id);
        const wal_leaf displaced = next->leaves.items[i];
        const wal_leaf moved = {leaf->id, leaf->version, previous->leaves.items[i].is_copied,
                                leaf->name};
        *leaf = displaced;
        next->leaves.items[i] = moved;
    }
    if (next->leaves.count > 0) {
        next->last_key = previous->last_key;
        previous->last_key = (qb_buffer){0};
    }
}

static bool has_same_content(const wal_table_state *first, const wal_table_state *second)
{
    return first->definition && second->definition &&
           strcmp(first->definition, second->definition) == 0 &&
           strcmp(first->capture, second->capture) == 0 &&
           qb_text_equal(first->query, second->query) &&
           qb_text_equal(first->skip_reason, second->skip_reason) &&
           first->leaves.count == second->leaves.count;
}

bool wal_apply_transition(wal_source *source, wal_table *table)
{
    /* The stream may have revealed a gap since the transition was planned. */
    if (table->state.has_gap && table->description && table->transition != WAL_TRUNCATE) {
        table->transition = WAL_TRUNCATE;
        table->reason = MISSED_CHANGES;
    }
    const wal_transition transition = table->transition;
    if (table->reason && table->description && transition != WAL_UPDATE)
        sync_report_resend(&source->log, table->description->table.name, table->reason,
                           transition == WAL_TRUNCATE);
    if (transition == WAL_UPDATE)
        transfer_copy_progress(&table->next, &table->state);
    table->is_dirty |= transition != WAL_UPDATE || table->state.has_gap ||
                       !has_same_content(&table->state, &table->next);
    wal_table_state_free(&table->state);
    table->state = table->next;
    table->next = (wal_table_state){0};
    table->transition = WAL_NO_TRANSITION;
    source->stream.relations.generation++;
    if (!wal_find_uncopied_leaf(&table->state))
        wal_free_description(table);
    return transition == WAL_TRUNCATE;
}
