#include "sql/replica/replica.h"

#include "sql/replica/side_effects.h"

enum {
    MIN_LOAD_ROWS = 64, /* For fewer rows, the savepoint costs more than a bulk load saves. */
    UPSERTS_AFTER_CONFLICT = 8
};

typedef struct key_state {
    sql_replica_table *target; /* nullptr once written or superseded. */
    const qb_span *key;
    const sql_row *row;           /* nullptr if the row is deleted. */
    bool is_new;                  /* See sql_edit. */
    const sql_row *transient_row; /* A new row that this deletion has superseded, or nullptr. */
    size_t slot;
    bool is_partial; /* See sql_edit. */
} key_state;

bool sql_keys_equal(const sql_table *table, const qb_span *a, const qb_span *b)
{
    for (size_t i = 0; i < table->key_count; i++)
        if (!qb_span_equal(a[i], b[i]))
            return false;
    return true;
}

/* Returns a shallow copy of the table of @p target that has only the source's key. Sets
 * `replica->selected_keys` to those keys of the deleted rows, or else of the written ones. */
static sql_table select_keys(sql_replica *replica, const sql_replica_table *target,
                             bool selects_deleted)
{
    sql_table table = target->table;
    const key_state *states = replica->states.items;
    if (target->source_key_count > 0)
        table.key_count = target->source_key_count;
    replica->selected_keys.count = 0;
    for (size_t i = 0; i < replica->states.count; i++)
        if (states[i].target == target && !states[i].row == selects_deleted)
            QB_VECTOR_ADD_ALL(&replica->selected_keys, states[i].key, table.key_count);
    return table;
}

/* Fails if two rows have the source's key of a written row. */
static qbr_status check_no_stale_row(sql_replica *replica, const sql_replica_table *target,
                                     qbr_error *error)
{
    sql_session *session = replica->inserter.session;
    sql_builder *builder = &session->builder;
    const sql_table table = select_keys(replica, target, false);
    const size_t key_count = replica->selected_keys.count / table.key_count;
    const size_t max_keys = sql_get_max_keys(session->dialect, &table);
    int64_t found_count = 0;
    if (replica->selected_keys.failed)
        return qb_fail_memory(error);
    for (size_t offset = 0; offset < key_count && found_count == 0; offset += max_keys) {
        sql_builder_reset(builder, session->connection);
        sql_add_template(builder, "SELECT 1 FROM {table} WHERE ",
                         SQL_VARS({"table", sql_get_scanned_name(&table)}));
        sql_add_key_in(builder, &table, replica->selected_keys.items + offset * table.key_count,
                       qb_min(max_keys, key_count - offset));
        sql_add_text(builder, " GROUP BY ");
        sql_add_key(builder, &table);
        sql_add_text(builder, " HAVING COUNT(*) > 1");
        if (sql_run_builder(session, builder,
                            &(sql_statement){.on_row = sql_on_integer_row, .context = &found_count},
                            error) != QBR_OK)
            return error->status;
    }
    if (found_count == 0)
        return QBR_OK;
    (void)qb_fail(error, QBR_ITEM,
                  "the table has that row with another value in a further column of its key");
    qb_error_set_hint(error, "sync the table with --resnapshot, and run the apply again");
    return QBR_ITEM;
}

static bool on_key_found(void *found_count, [[maybe_unused]] const qb_span *cells,
                         [[maybe_unused]] size_t count)
{
    ++*(size_t *)found_count;
    return true;
}

/* An upsert would insert a missing row, with defaults for the values that it omits. */
static qbr_status check_partial_rows_exist(sql_replica *replica, const sql_replica_table *target,
                                           qbr_error *error)
{
    const sql_table *table = &target->table;
    size_t found_count = 0;
    replica->selected_keys.count = 0;
    for (size_t i = 0; i < replica->states.count; i++)
        if (replica->states.items[i].target == target && replica->states.items[i].is_partial)
            QB_VECTOR_ADD_ALL(&replica->selected_keys, replica->states.items[i].key,
                              table->key_count);
    const size_t key_count = replica->selected_keys.count / table->key_count;
    if (replica->selected_keys.failed)
        return qb_fail_memory(error);
    if (sql_run_on_keys(replica->inserter.session, table, "SELECT 1", replica->selected_keys.items,
                        key_count, (sql_statement){.on_row = on_key_found, .context = &found_count},
                        error) != QBR_OK)
        return error->status;
    if (found_count == key_count)
        return QBR_OK;
    (void)qb_fail(error, QBR_ITEM,
                  "the update omits an unchanged value, and the table lacks its row");
    qb_error_set_hint(error, "copy that row from the source, and run the apply again");
    return QBR_ITEM;
}

static qbr_status delete_rows(sql_replica *replica, const sql_replica_table *target,
                              qbr_error *error)
{
    const sql_table keyed_table = select_keys(replica, target, true);
    const sql_table *table = &keyed_table;
    if (replica->selected_keys.failed)
        return qb_fail_memory(error);
    /* A missing key is not an error: the batch may have both inserted and deleted its row. */
    const qb_span *keys = replica->selected_keys.items;
    const size_t key_count = replica->selected_keys.count / table->key_count;
    const sql_statement deletion = {.effect = sql_expect_at_most(SQL_DELETE_ROWS, key_count)};
    if (sql_run_on_keys(replica->inserter.session, table, "DELETE", keys, key_count, deletion,
                        error) != QBR_OK)
        return error->status;
    return sql_check_keys_removed(replica->inserter.session, table, keys, key_count,
                                  SQL_DELETE_ROWS, error);
}

static void select_rows(sql_replica *replica, const sql_replica_table *target, bool selects_new,
                        bool selects_old)
{
    replica->selected_rows.count = 0;
    for (size_t i = 0; i < replica->states.count; i++) {
        const key_state *state = &replica->states.items[i];
        if (state->target == target && state->row && (state->is_new ? selects_new : selects_old))
            QB_VECTOR_ADD(&replica->selected_rows, *state->row);
    }
}

static qbr_status write_selected_rows(sql_replica *replica, sql_conflict_policy conflict,
                                      qbr_error *error)
{
    replica->inserter.conflict = conflict;
    return replica->selected_rows.failed
               ? qb_fail_memory(error)
               : sql_insert_rows(&replica->inserter, replica->selected_rows.items,
                                 replica->selected_rows.count, error);
}

/* Inserts the selected rows, and sets @p is_inserted. A row that the table refuses is no error. */
static qbr_status try_insert(sql_replica *replica, bool *is_inserted, qbr_error *error)
{
    sql_session *session = replica->inserter.session;
    sql_defer_statement(session, "SAVEPOINT qbridge_load", nullptr);
    const qbr_status status = write_selected_rows(replica, SQL_CONFLICT_REJECT, error);
    *is_inserted = status == QBR_OK;
    if (status != QBR_OK && status != QBR_ITEM)
        return status;
    if (!*is_inserted)
        sql_defer_statement(session, "ROLLBACK TO SAVEPOINT qbridge_load", nullptr);
    sql_defer_statement(session, "RELEASE SAVEPOINT qbridge_load", nullptr);
    return QBR_OK;
}

/* Returns the value of the first column of @p row that a sequence or a counter supplies, or
 * INT64_MIN. */
static int64_t get_generated_value(const sql_table *table, const sql_row *row)
{
    int64_t value = INT64_MIN;
    for (size_t i = 0; row && i < row->column_set->count; i++) {
        const size_t index = row->column_set->columns[i];
        if ((table->sql[index].sequence || table->columns[index].generates_for_null) &&
            row->cells[i].data && qb_span_to_int(row->cells[i], &value))
            break;
    }
    return value;
}

/* A row that is inserted and deleted between two writes has used a generated value too. Inserting
 * the row with the highest one, before its deletion, advances the table's sequences and counter. */
static qbr_status insert_transient_row(sql_replica *replica, const sql_replica_table *target,
                                       qbr_error *error)
{
    const sql_row *highest_row = nullptr;
    int64_t highest_value = INT64_MIN;
    bool is_inserted = false;
    for (size_t i = 0; i < replica->states.count; i++) {
        const key_state *state = &replica->states.items[i];
        const int64_t value = state->target == target
                                  ? get_generated_value(&target->table, state->transient_row)
                                  : INT64_MIN;
        if (value > highest_value) {
            highest_value = value;
            highest_row = state->transient_row;
        }
    }
    if (!highest_row || !replica->inserter.session->dialect->has_savepoints)
        return QBR_OK;
    replica->selected_rows.count = 0;
    QB_VECTOR_ADD(&replica->selected_rows, *highest_row);
    return try_insert(replica, &is_inserted, error);
}

/* A plain insert can use the driver's bulk load, which an upsert cannot. Sets @p is_loaded unless
 * that is not tried, or fails because the table has one of the rows. */
static qbr_status load_new_rows(sql_replica *replica, sql_replica_table *target, bool *is_loaded,
                                qbr_error *error)
{
    sql_session *session = replica->inserter.session;
    if (target->upsert_count > 0)
        target->upsert_count--;
    if (target->upsert_count > 0 || replica->ordered_table ||
        session->connection->min_load_rows == 0 || !session->dialect->has_savepoints)
        return QBR_OK;
    select_rows(replica, target, true, false);
    if (replica->selected_rows.count < MIN_LOAD_ROWS)
        return QBR_OK;
    const qbr_status status = try_insert(replica, is_loaded, error);
    if (!*is_loaded)
        target->upsert_count = UPSERTS_AFTER_CONFLICT;
    return status;
}

static qbr_status write_table(sql_replica *replica, sql_replica_table *target, qbr_error *error)
{
    sql_session *session = replica->inserter.session;
    sql_write_counts counts;
    bool is_loaded = false;
    replica->inserter.table = &target->table;
    if (sql_begin_effect_check(session, target->side_effect, &counts, error) != QBR_OK ||
        insert_transient_row(replica, target, error) != QBR_OK ||
        delete_rows(replica, target, error) != QBR_OK ||
        check_partial_rows_exist(replica, target, error) != QBR_OK ||
        load_new_rows(replica, target, &is_loaded, error) != QBR_OK)
        return error->status;
    select_rows(replica, target, !is_loaded, true);
    if (write_selected_rows(replica, SQL_CONFLICT_UPDATE, error) != QBR_OK ||
        (target->source_key_count > 0 && check_no_stale_row(replica, target, error) != QBR_OK))
        return error->status;
    for (size_t i = 0; i < replica->states.count; i++)
        if (replica->states.items[i].target == target)
            replica->states.items[i].target = nullptr;
    return sql_end_effect_check(session, target->side_effect, &counts, error);
}

static qbr_status flush_states(sql_replica *replica, qbr_error *error)
{
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < replica->states.count; i++) {
        const key_state *state = &replica->states.items[i];
        replica->slots.items[state->slot] = 0;
        if (state->target && status == QBR_OK)
            status = write_table(replica, state->target, error);
    }
    replica->states.count = 0;
    replica->ordered_table = nullptr;
    return status;
}

static bool keys_equal_ignoring_case(const sql_table *table, const qb_span *a, const qb_span *b)
{
    for (size_t i = 0; i < table->key_count; i++)
        if (!qb_span_equal_fold(a[i], b[i]))
            return false;
    return true;
}

/* A slot holds 1 + the index of a key's state, or 0. Keys that differ only in letter case share
 * one. */
static size_t find_slot(const sql_replica *replica, const sql_replica_table *target,
                        const qb_span *key)
{
    const size_t *slots = replica->slots.items;
    const size_t mask = replica->slots.count - 1;
    uint64_t hash = (uintptr_t)target;
    for (size_t i = 0; i < target->table.key_count; i++)
        for (size_t index = 0; index < key[i].size; index++)
            hash = (hash + (unsigned char)(key[i].data[index] | 0x20)) * 0x9e3779b97f4a7c15U;
    for (size_t index = (hash >> 32) & mask;; index = (index + 1) & mask) {
        const key_state *state = slots[index] ? &replica->states.items[slots[index] - 1] : nullptr;
        if (!state ||
            (state->target == target && keys_equal_ignoring_case(&target->table, state->key, key)))
            return index;
    }
}

/* Buffers the last state of the old or the new key of @p edit. SQLite's REPLACE can change the case
 * of a NOCASE key and report no delete of the old key, so a state whose key differs only in case is
 * flushed first. A delete is also flushed before a row with an identity value, which an update
 * could not set, or one that lacks a column, which an update would keep. Any state is flushed
 * before a partial row. */
static qbr_status buffer_state(sql_replica *replica, const sql_edit *edit, bool is_delete,
                               qbr_error *error)
{
    sql_replica_table *target = edit->target;
    const qb_span *key = is_delete ? edit->old_key : edit->new_key;
    const sql_row *row = is_delete ? nullptr : &edit->row;
    size_t *slots = replica->slots.items;
    key_state state = {target,
                       key,
                       row,
                       edit->is_new,
                       nullptr,
                       find_slot(replica, target, key),
                       edit->is_partial && row};
    if (slots[state.slot] != 0) {
        key_state *buffered = &replica->states.items[slots[state.slot] - 1];
        const bool needs_delete =
            !buffered->row && row && (row->expected || !sql_row_is_complete(&target->table, row));
        if (sql_keys_equal(&target->table, buffered->key, key) && !needs_delete &&
            !state.is_partial) {
            buffered->target = nullptr;
            state.is_new = buffered->is_new;
            if (is_delete && buffered->is_new)
                state.transient_row = buffered->row ? buffered->row : buffered->transient_row;
        } else if (flush_states(replica, error) != QBR_OK) {
            return error->status;
        } else {
            state.slot = find_slot(replica, target, key);
        }
    }
    QB_VECTOR_ADD(&replica->states, state);
    slots[state.slot] = replica->states.count;
    return QBR_OK;
}

static bool can_update_key(const sql_table *table, const sql_edit *edit)
{
    for (size_t i = 0; edit->new_key && i < table->key_count; i++)
        if (table->sql[table->key[i]].is_immutable &&
            !qb_span_equal(edit->old_key[i], edit->new_key[i]))
            return false;
    return edit->new_key != nullptr;
}

bool sql_row_is_complete(const sql_table *table, const sql_row *row)
{
    size_t column_count = 0;
    for (size_t i = 0; i < table->column_count; i++)
        column_count += !table->columns[i].is_generated;
    return row->column_set->count == column_count;
}

bool sql_has_side_effects(const sql_table *table)
{
    return table->has_triggers || table->is_referenced;
}

bool sql_edit_needs_key_update(const sql_edit *edit)
{
    const sql_table *table = &edit->target->table;
    return edit->old_key && can_update_key(table, edit) &&
           (sql_has_side_effects(table) ||
            (edit->row.column_set && !sql_row_is_complete(table, &edit->row)));
}

static qbr_status update_key(sql_replica *replica, const sql_edit *edit, qbr_error *error)
{
    sql_session *session = replica->inserter.session;
    sql_write_counts counts;
    replica->inserter.table = &edit->target->table;
    if (sql_begin_effect_check(session, edit->target->side_effect, &counts, error) != QBR_OK ||
        sql_update_key(&replica->inserter, edit->old_key, &edit->row, error) != QBR_OK)
        return error->status;
    return sql_end_effect_check(session, edit->target->side_effect, &counts, error);
}

/* A key is changed by an UPDATE if possible, so that the change cascades to referencing rows, and
 * the row keeps the columns that only the replica has. An upsert follows, in case the row did not
 * exist. */
static qbr_status write_in_order(sql_replica *replica, const sql_edit *edit, qbr_error *error)
{
    const sql_replica_table *target = edit->target;
    const bool can_merge = replica->ordered_table == target && !edit->old_key &&
                           replica->slots.items[find_slot(replica, target, edit->new_key)] == 0;
    if (!can_merge && flush_states(replica, error) != QBR_OK)
        return error->status;
    if (edit->old_key &&
        (sql_edit_needs_key_update(edit) ? update_key(replica, edit, error)
                                         : buffer_state(replica, edit, true, error)) != QBR_OK)
        return error->status;
    if (edit->new_key && buffer_state(replica, edit, false, error) != QBR_OK)
        return error->status;
    replica->ordered_table = target;
    return edit->old_key ? flush_states(replica, error) : QBR_OK;
}

static qbr_status count_rows(sql_session *session, const sql_table *table, int64_t *row_count,
                             qbr_error *error)
{
    return sql_execute_template(
        session, "SELECT COUNT(*) FROM {table}", SQL_VARS({"table", sql_get_scanned_name(table)}),
        &(sql_statement){.on_row = sql_on_integer_row, .context = row_count}, error);
}

/* Fails if the delete would cascade to rows that the source's truncation does not cover. */
static qbr_status delete_all_rows(sql_session *session, const sql_replica_table *target,
                                  qbr_error *error)
{
    const sql_table *table = &target->table;
    sql_statement deletion = {.effect = sql_expect_at_most(SQL_DELETE_ROWS, INT64_MAX)};
    sql_write_counts counts;
    int64_t row_count = 0;
    if (table->delete_side_effect && count_rows(session, table, &row_count, error) != QBR_OK)
        return error->status;
    if (row_count > 0)
        return qb_fail(error, QBR_ITEM,
                       "emptying \"%s\" would also %s; drop that foreign key until the rows have "
                       "been reloaded",
                       table->name, table->delete_side_effect);
    if (sql_begin_effect_check(session, target->side_effect, &counts, error) != QBR_OK ||
        sql_execute_template(session, "DELETE FROM {table}",
                             SQL_VARS({"table", sql_get_scanned_name(table)}), &deletion,
                             error) != QBR_OK ||
        sql_end_effect_check(session, target->side_effect, &counts, error) != QBR_OK ||
        (table->has_triggers && count_rows(session, table, &row_count, error) != QBR_OK))
        return error->status;
    return sql_check_effect(
        sql_expect_exactly(SQL_DELETE_ROWS, (size_t)(deletion.affected_rows + row_count)),
        deletion.affected_rows, error);
}

static qbr_status write_edit(sql_replica *replica, const sql_edit *edit, qbr_error *error)
{
    /* Postponing such a change saves those columns. */
    if (edit->old_key && edit->new_key && !can_update_key(&edit->target->table, edit) &&
        !sql_row_is_complete(&edit->target->table, &edit->row))
        return qb_fail(
            error, QBR_ITEM,
            "changing an identity key would reset the columns that only the replica has");
    if (!edit->is_truncation &&
        (sql_has_side_effects(&edit->target->table) || sql_edit_needs_key_update(edit)))
        return write_in_order(replica, edit, error);
    if ((edit->is_truncation || replica->ordered_table) && flush_states(replica, error) != QBR_OK)
        return error->status;
    if (edit->is_truncation)
        return delete_all_rows(replica->inserter.session, edit->target, error);
    if (edit->old_key && buffer_state(replica, edit, true, error) != QBR_OK)
        return error->status;
    return edit->new_key ? buffer_state(replica, edit, false, error) : QBR_OK;
}

qbr_status sql_replica_write(sql_replica *replica, const sql_edit *edits, qb_range range,
                             qbr_error *error)
{
    const size_t max_states = 2 * (range.to - range.from);
    size_t slot_count = 4;
    while (slot_count < 2 * max_states)
        slot_count *= 2;
    replica->inserter.assigns_text_keys = true;
    replica->states.count = replica->slots.count = 0;
    replica->ordered_table = nullptr;
    if (!QB_VECTOR_EXTEND(&replica->slots, slot_count) ||
        !QB_VECTOR_RESERVE(&replica->states, max_states))
        return qb_fail_memory(error);
    for (size_t i = range.from; i < range.to; i++) {
        const sql_edit *edit = &edits[i];
        if (edit->replaces_row && edit->new_key &&
            write_edit(replica, &(sql_edit){.target = edit->target, .old_key = edit->new_key},
                       error) != QBR_OK)
            return error->status;
        if (edit->target && !edit->is_duplicate && write_edit(replica, edit, error) != QBR_OK)
            return error->status;
    }
    return flush_states(replica, error);
}

void sql_replica_free(sql_replica *replica)
{
    sql_inserter_free(&replica->inserter);
    QB_VECTOR_FREE(&replica->states);
    QB_VECTOR_FREE(&replica->slots);
    QB_VECTOR_FREE(&replica->selected_keys);
    QB_VECTOR_FREE(&replica->selected_rows);
}
