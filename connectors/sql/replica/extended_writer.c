#include "sql/replica/extended_writer.h"

#include <stdio.h>

#include "base/wait.h"
#include "sql/replica/eviction.h"
#include "sql/replica/side_effects.h"

enum {
    MAX_POSTPONED_BYTES = 256 << 20,
    /* Failed statements in one pass over a table, after which the rest of its changes stay
     * postponed. */
    MAX_FAILURES = 64,
    MAX_FAILURES_WHEN_DRAINED = 1024,
    RETRY_INTERVAL_FACTOR = 4, /* Times the duration of the last retry. */
    MAX_ROW_TEXT_SIZE = 256    /* In an error message. */
};

/* One attempt to write the postponed changes of one table, or of all. */
typedef struct write_pass {
    sql_extended_writer *writer;
    QB_VECTOR(sql_edit) edits; /* `row.item_index` is the index of the postponed change. */
    size_t remaining_failure_count;
    size_t first_failed_index; /* Among the postponed changes, for all passes of a round. */
    bool is_stopped;
    bool has_conflict; /* On a unique or exclusion constraint. */
    qbr_error *error;
} write_pass;

static bool is_foreign_key_error(const sql_session *session)
{
    return strcmp(session->connection->state, "23503") == 0;
}

/* SQLite's driver has one code for all constraints. */
static bool is_conflict(const sql_session *session, const qbr_error *error)
{
    return error->cause == QBR_CAUSE_EXISTS || strcmp(session->connection->state, "23P01") == 0 ||
           strstr(error->message, "UNIQUE constraint failed");
}

void sql_explain_write_error(const sql_session *session, const sql_replica_table *target,
                             qb_span row, qbr_error *error)
{
    const size_t size = strlen(error->message);
    const bool is_constrained = is_foreign_key_error(session) ||
                                (target->table.is_referenced && is_conflict(session, error));
    const bool is_trigger_error = target->side_effect && strstr(error->message, "a trigger");
    if (is_trigger_error && target->has_always_trigger)
        qb_error_set_hint(error, "enable it without ALWAYS or REPLICA, or pass --fire-triggers to "
                                 "accept what it changes");
    else if (is_trigger_error || (target->has_enforced_constraints && is_constrained))
        sql_set_side_effect_hint(session, error);
    if (row.data)
        snprintf(error->message + size, sizeof error->message - size, "; the row is %.*s%s",
                 (int)qb_min(row.size, MAX_ROW_TEXT_SIZE), row.data,
                 row.size >= MAX_ROW_TEXT_SIZE ? "..." : "");
}

static void record_failure(write_pass *pass, size_t index)
{
    sql_extended_writer *writer = pass->writer;
    const sql_session *session = writer->replica->inserter.session;
    const sql_postponed_change *change = &writer->postponed.changes.items[index];
    pass->has_conflict |= is_conflict(session, pass->error);
    pass->is_stopped = change->is_barrier || pass->remaining_failure_count == 0;
    if (index > pass->first_failed_index)
        return;
    pass->first_failed_index = index;
    writer->awaits_changes = is_conflict(session, pass->error) || is_foreign_key_error(session);
    writer->error = *pass->error;
    sql_explain_write_error(session, change->edit.target, change->label.row, &writer->error);
}

static qbr_status try_range(write_pass *pass, qb_range range, bool records_failure)
{
    sql_postponed *postponed = &pass->writer->postponed;
    sql_session *session = pass->writer->replica->inserter.session;
    sql_set_savepoint(session, true);
    qbr_status status =
        sql_replica_write(pass->writer->replica, pass->edits.items, range, pass->error);
    if (status == QBR_ITEM && records_failure)
        record_failure(pass, pass->edits.items[range.from].row.item_index);
    status = sql_end_savepoint(session, true, status, pass->error);
    for (size_t i = range.from; i < range.to && status == QBR_OK; i++)
        sql_remove_postponed(postponed,
                             &postponed->changes.items[pass->edits.items[i].row.item_index]);
    return status;
}

/* Halves the range after a failure, and doubles it after a success. */
static qbr_status write_by_bisection(write_pass *pass)
{
    const size_t count = pass->edits.count;
    for (size_t from = 0, size = count; from < count && !pass->is_stopped;) {
        size = qb_min(size, count - from);
        const qbr_status status = try_range(pass, (qb_range){from, from + size, 0}, size == 1);
        if (status != QBR_OK && !sql_has_rolled_back(status, pass->error))
            return status;
        if (status != QBR_OK && pass->remaining_failure_count > 0)
            pass->remaining_failure_count--;
        from += status == QBR_OK || size == 1 ? size : 0;
        size = status == QBR_OK ? 2 * size : qb_max(1, size / 2);
    }
    return QBR_OK;
}

/* Selects the changes of @p target, or of all tables if that is nullptr, that can be tried. */
static qbr_status select_edits(write_pass *pass, const sql_replica_table *target)
{
    const sql_postponed *postponed = &pass->writer->postponed;
    pass->edits.count = 0;
    for (size_t i = 0; i < postponed->changes.count; i++) {
        const sql_postponed_change *change = &postponed->changes.items[i];
        if (change->is_removed || (target && change->edit.target != target))
            continue;
        if (change->rejection && change->is_barrier)
            break;
        sql_edit edit = change->edit;
        edit.row.item_index = i;
        if (!change->rejection)
            QB_VECTOR_ADD(&pass->edits, edit);
    }
    return pass->edits.failed ? qb_fail_memory(pass->error) : QBR_OK;
}

/* Deleting a row must not fire what --fire-triggers has enabled. */
static bool can_evict(const sql_extended_writer *writer, const sql_table *table)
{
    return !writer->fires_triggers || !sql_has_side_effects(table);
}

static qbr_status write_table(write_pass *pass, sql_replica_table *target, size_t max_failures,
                              bool *has_evicted)
{
    sql_extended_writer *writer = pass->writer;
    pass->remaining_failure_count = max_failures;
    pass->is_stopped = pass->has_conflict = false;
    if (select_edits(pass, target) != QBR_OK || write_by_bisection(pass) != QBR_OK)
        return pass->error->status;
    return pass->has_conflict && can_evict(writer, &target->table)
               ? sql_evict_rows(writer->replica, &writer->postponed, target, has_evicted,
                                pass->error)
               : QBR_OK;
}

/* Tries the order of the queue first, and then each table by itself, for as long as that makes
 * progress. */
static qbr_status write_all_tables(write_pass *pass, bool is_drained)
{
    sql_postponed *postponed = &pass->writer->postponed;
    qbr_status status = select_edits(pass, nullptr);
    if (status == QBR_OK && postponed->tables.count > 1 && pass->edits.count > 0)
        status = try_range(pass, (qb_range){0, pass->edits.count, 0}, false);
    if (sql_has_rolled_back(status, pass->error))
        status = QBR_OK;
    for (size_t round = 0; status == QBR_OK && postponed->count > 0; round++) {
        const size_t previous_count = postponed->count;
        bool has_evicted = false;
        pass->first_failed_index = SIZE_MAX;
        for (size_t i = 0; i < postponed->tables.count && status == QBR_OK; i++)
            status = write_table(pass, postponed->tables.items[i].target,
                                 is_drained && round > 0 ? MAX_FAILURES_WHEN_DRAINED : MAX_FAILURES,
                                 &has_evicted);
        if (!has_evicted && !(is_drained && (round == 0 || postponed->count < previous_count)))
            break;
    }
    return status;
}

/* Abandons the table of the first change that can be replaced by key, until the rest fit. */
static qbr_status limit_memory(sql_extended_writer *writer, qbr_error *error)
{
    sql_postponed *postponed = &writer->postponed;
    qbr_status status = sql_compact_postponed(postponed, error);
    for (size_t i = 0; status == QBR_OK && postponed->byte_count > MAX_POSTPONED_BYTES / 2 &&
                       i < postponed->changes.count;
         i++) {
        sql_postponed_change *change = &postponed->changes.items[i];
        qbr_error reason;
        qb_error_set(
            &reason, QBR_CAUSE_OTHER,
            "over %d MiB of changes cannot be applied, and only --resnapshot can replace them: %s",
            MAX_POSTPONED_BYTES >> 21,
            change->rejection ? change->rejection : writer->error.message);
        sql_abandon_table(postponed, change, reason.message);
        status = sql_compact_postponed(postponed, error);
    }
    return status;
}

static qbr_status retry_postponed(sql_extended_writer *writer, bool is_drained, qbr_error *error)
{
    const int64_t start_ms = qb_monotonic_ms();
    write_pass pass = {.writer = writer, .error = error};
    qbr_status status = write_all_tables(&pass, is_drained);
    QB_VECTOR_FREE(&pass.edits);
    if (status == QBR_OK)
        status = limit_memory(writer, error);
    const int64_t end_ms = qb_monotonic_ms();
    writer->next_retry_ms =
        writer->postponed.count > 0 ? end_ms + RETRY_INTERVAL_FACTOR * (end_ms - start_ms) : 0;
    return status;
}

static qbr_status postpone_edit(sql_extended_writer *writer, const sql_edit *edit,
                                const sql_change_details *details, qbr_error *error)
{
    const sql_table *table = &edit->target->table;
    const bool can_split = can_evict(writer, table);
    const bool changes_key = edit->old_key && (edit->new_key || details->invalid_new_key.data);
    qb_arena arena = {0};
    sql_row stored_row = {0};
    qbr_status status =
        can_split && changes_key
            ? sql_read_missing_columns(writer->replica->inserter.session, table, edit->old_key,
                                       &edit->row, &stored_row, &arena, error)
            : QBR_OK;
    if (status == QBR_OK)
        status = sql_postpone_edit(&writer->postponed, edit, details,
                                   can_split ? &stored_row : nullptr, error);
    qb_arena_free(&arena);
    return status;
}

qbr_status sql_write_extended(sql_extended_writer *writer, const sql_edit *edits,
                              const sql_change_details *details, size_t count, qbr_error *error)
{
    sql_session *session = writer->replica->inserter.session;
    bool must_postpone = writer->postponed.count > 0;
    for (size_t i = 0; i < count; i++)
        must_postpone |= details[i].rejection != nullptr;
    if (!must_postpone) {
        sql_set_savepoint(session, true);
        const qbr_status status = sql_end_savepoint(
            session, true,
            sql_replica_write(writer->replica, edits, (qb_range){0, count, 0}, error), error);
        if (!sql_has_rolled_back(status, error))
            return status;
    }
    for (size_t i = 0; i < count; i++)
        if (edits[i].target && postpone_edit(writer, &edits[i], &details[i], error) != QBR_OK)
            return error->status;
    return qb_monotonic_ms() >= writer->next_retry_ms ||
                   writer->postponed.byte_count > MAX_POSTPONED_BYTES
               ? retry_postponed(writer, false, error)
               : QBR_OK;
}

/* Reports a rejected change in place of a conflict, which may only be with the row of that change.
 */
static qbr_status fail_postponed(const sql_extended_writer *writer, qb_blocker *blocker,
                                 qbr_error *error)
{
    const sql_postponed *postponed = &writer->postponed;
    const sql_postponed_change *reported = &postponed->changes.items[0];
    for (size_t i = 0;
         i < postponed->changes.count && !reported->rejection && writer->awaits_changes; i++)
        if (postponed->changes.items[i].rejection)
            reported = &postponed->changes.items[i];
    *blocker = (qb_blocker){postponed->changes.items[0].prefix_count,
                            !reported->rejection && writer->awaits_changes};
    if (reported->rejection)
        qb_error_set(error, QBR_CAUSE_OTHER, "%s", reported->rejection);
    else
        *error = writer->error;
    char id[QB_ID_TEXT_SIZE];
    qb_id_format(&reported->label.id, id);
    sql_add_change_context(error, reported->edit.target, &reported->label);
    qb_error_add_prefix(error, "stopped at message %s", id);
    sql_set_resume_hint(error);
    return qb_error_set_status(error, QBR_ITEM);
}

qbr_status sql_finish_extended(sql_extended_writer *writer, bool is_drained, qb_blocker *blocker,
                               qbr_error *error)
{
    if (writer->postponed.count > 0 && is_drained && retry_postponed(writer, true, error) != QBR_OK)
        return error->status;
    if (writer->postponed.count == 0)
        return QBR_OK;
    return is_drained ? fail_postponed(writer, blocker, error)
                      : qb_fail(error, QBR_ITEM, "some changes are postponed");
}

void sql_reset_extended_writer(sql_extended_writer *writer)
{
    sql_postponed_free(&writer->postponed);
    writer->next_retry_ms = 0;
}
