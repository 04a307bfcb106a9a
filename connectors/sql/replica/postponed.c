#include "sql/replica/postponed.h"

#include "sql/sink/read_back.h"

enum {
    MIN_SLOT_COUNT = 64,
    MAX_LABEL_SIZE = 256 /* Of a key or a row. */
};

static sql_postponed_table *get_table(sql_postponed *postponed, sql_replica_table *target)
{
    for (size_t i = 0; i < postponed->tables.count; i++)
        if (postponed->tables.items[i].target == target)
            return &postponed->tables.items[i];
    QB_VECTOR_ADD(&postponed->tables, (sql_postponed_table){.target = target});
    return postponed->tables.failed ? nullptr
                                    : &postponed->tables.items[postponed->tables.count - 1];
}

static qb_span copy_span(sql_postponed *postponed, qb_span span)
{
    postponed->byte_count += span.size + sizeof span;
    return qb_arena_copy(&postponed->arena, span);
}

static const qb_span *copy_cells(sql_postponed *postponed, const qb_span *cells, size_t count)
{
    qb_span *copy = cells ? qb_arena_alloc_array(&postponed->arena, count, sizeof *copy) : nullptr;
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = copy_span(postponed, cells[i]);
    return copy;
}

static qb_span copy_label(sql_postponed *postponed, qb_span text)
{
    return copy_span(postponed, (qb_span){text.data, qb_min(text.size, MAX_LABEL_SIZE)});
}

/* Returns a copy of @p row, with those columns of @p defaults that @p row lacks. Either may be
 * empty. */
static sql_row merge_rows(sql_postponed *postponed, sql_replica_table *target, const sql_row *row,
                          const sql_row *defaults)
{
    const sql_table *table = &target->table;
    sql_postponed_table *state = get_table(postponed, target);
    const sql_row *sources[] = {row, defaults};
    if (!state || (!row->column_set && !defaults->column_set))
        return (sql_row){0};
    memset(target->has_value, 0, table->column_count * sizeof *target->has_value);
    for (size_t source = 0; source < QB_COUNT(sources); source++) {
        const sql_column_set *column_set = sources[source]->column_set;
        for (size_t i = 0; column_set && i < column_set->count; i++) {
            if (!target->has_value[column_set->columns[i]])
                target->cells[column_set->columns[i]] =
                    copy_span(postponed, sources[source]->cells[i]);
            target->has_value[column_set->columns[i]] = true;
        }
    }
    sql_row merged = sql_row_compact(target->cells, target->has_value, table->column_count,
                                     state->column_set, &postponed->arena);
    merged.expected = sql_copy_expected_cells(row, table, &postponed->arena);
    state->column_set = merged.column_set;
    return merged;
}

void sql_complete_postponed_row(sql_postponed *postponed, sql_postponed_change *change,
                                const sql_row *row)
{
    change->edit.row = merge_rows(postponed, change->edit.target, &change->edit.row, row);
    change->edit.is_partial &= !row->column_set;
}

/* Returns @p key, or else @p invalid_key, as one span, or "no value" if there is neither. */
static qb_span make_index_key(sql_postponed *postponed, const sql_table *table, const qb_span *key,
                              qb_span invalid_key)
{
    qb_buffer text = {0};
    if (!key && !invalid_key.data)
        return (qb_span){0};
    for (size_t i = 0; key && i < table->key_count; i++) {
        qb_buffer_printf(&text, "%zu:", key[i].size);
        qb_buffer_add_span(&text, key[i]);
    }
    if (!key)
        qb_buffer_printf(&text, "!%.*s", QB_SPAN_ARGS(invalid_key));
    const qb_span copy = copy_span(postponed, qb_buffer_get_span(&text));
    postponed->arena.failed |= text.failed;
    qb_buffer_free(&text);
    return copy;
}

/* A slot holds 1 + the index of a change, which may have been removed, or 0. */
static size_t *find_slot(const sql_postponed *postponed, const sql_replica_table *target,
                         qb_span index_key)
{
    const size_t mask = postponed->slots.count - 1;
    for (size_t index = qb_span_hash(index_key, (uintptr_t)target) & mask;;
         index = (index + 1) & mask) {
        size_t *slot = &postponed->slots.items[index];
        const sql_postponed_change *change = *slot ? &postponed->changes.items[*slot - 1] : nullptr;
        if (!change || (change->edit.target == target && change->index_key.data &&
                        qb_span_equal(change->index_key, index_key)))
            return slot;
    }
}

static sql_postponed_change *find_change(const sql_postponed *postponed,
                                         const sql_replica_table *target, qb_span index_key)
{
    const size_t slot =
        index_key.data && postponed->slots.count > 0 ? *find_slot(postponed, target, index_key) : 0;
    return slot && !postponed->changes.items[slot - 1].is_removed
               ? &postponed->changes.items[slot - 1]
               : nullptr;
}

static void index_change(sql_postponed *postponed, size_t index)
{
    const sql_postponed_change *change = &postponed->changes.items[index];
    if (change->index_key.data && !change->is_removed)
        *find_slot(postponed, change->edit.target, change->index_key) = index + 1;
}

static void grow_index(sql_postponed *postponed)
{
    const size_t slot_count = qb_max(MIN_SLOT_COUNT, 2 * postponed->slots.count);
    postponed->slots.count = 0;
    if (!QB_VECTOR_EXTEND(&postponed->slots, slot_count))
        return;
    for (size_t i = 0; i < postponed->changes.count; i++)
        index_change(postponed, i);
}

static bool has_failed(const sql_postponed *postponed)
{
    return postponed->changes.failed || postponed->tables.failed || postponed->slots.failed ||
           postponed->arena.failed;
}

/* Appends a deep copy of @p change, whose `index_key` is in the arena already. */
static void add_change(sql_postponed *postponed, sql_postponed_change change,
                       const sql_row *defaults)
{
    const size_t key_count = change.edit.target->table.key_count;
    change.edit.old_key = copy_cells(postponed, change.edit.old_key, key_count);
    change.edit.new_key = copy_cells(postponed, change.edit.new_key, key_count);
    change.edit.row = merge_rows(postponed, change.edit.target, &change.edit.row, defaults);
    change.edit.is_new = false;
    change.label.key = copy_label(postponed, change.label.key);
    change.label.row = copy_label(postponed, change.rejection ? (qb_span){0} : change.label.row);
    change.rejection = copy_span(postponed, qb_span_from_text(change.rejection)).data;
    if (2 * postponed->changes.count >= postponed->slots.count)
        grow_index(postponed);
    QB_VECTOR_ADD(&postponed->changes, change);
    if (has_failed(postponed))
        return;
    postponed->byte_count += sizeof change;
    postponed->count++;
    index_change(postponed, postponed->changes.count - 1);
}

void sql_remove_postponed(sql_postponed *postponed, sql_postponed_change *change)
{
    postponed->count -= !change->is_removed;
    change->is_removed = true;
}

static void remove_table_changes(sql_postponed *postponed, const sql_replica_table *target,
                                 const sql_postponed_change *retained)
{
    for (size_t i = 0; i < postponed->changes.count; i++)
        if (postponed->changes.items[i].edit.target == target &&
            &postponed->changes.items[i] != retained)
            sql_remove_postponed(postponed, &postponed->changes.items[i]);
}

static void make_permanent(sql_postponed_change *change)
{
    change->index_key = (qb_span){0};
    change->is_barrier = true;
}

void sql_abandon_table(sql_postponed *postponed, sql_postponed_change *change,
                       const char *rejection)
{
    remove_table_changes(postponed, change->edit.target, change);
    make_permanent(change);
    change->rejection = qb_arena_copy_text(&postponed->arena, rejection);
    get_table(postponed, change->edit.target)->is_abandoned = true;
}

/* Whether two spellings of a key can denote one row, whose changes must then keep their order. */
static bool has_loose_key(const sql_replica_table *target)
{
    const sql_table *table = &target->table;
    for (size_t i = 0; i < table->key_count; i++)
        if (table->sql[table->key[i]].collation || table->columns[table->key[i]].kind == QB_DECIMAL)
            return true;
    return target->source_key_count > 0;
}

/* Adds @p change, which concerns the one key that it has as `index_key`. */
static void replace_change(sql_postponed *postponed, sql_postponed_change change, sql_row defaults)
{
    sql_postponed_change *earlier = find_change(postponed, change.edit.target, change.index_key);
    change.is_barrier = !change.rejection && has_loose_key(change.edit.target);
    if (earlier && change.edit.new_key) {
        change.is_evicted = earlier->is_evicted;
        change.edit.replaces_row = earlier->edit.old_key || earlier->edit.replaces_row;
    }
    /* A partial row needs the values of the earlier one. */
    if (earlier && change.edit.is_partial && !earlier->edit.old_key) {
        change.edit.is_partial = earlier->edit.is_partial;
        change.rejection = change.rejection ? change.rejection : earlier->rejection;
    }
    if (earlier && !change.edit.old_key && !defaults.column_set)
        defaults = earlier->edit.row;
    if (earlier)
        sql_remove_postponed(postponed, earlier);
    add_change(postponed, change, &defaults);
}

/* Adds @p change, which updates the row of @p old_key to have @p new_key. */
static void add_key_update(sql_postponed *postponed, sql_postponed_change change, qb_span old_key,
                           qb_span new_key)
{
    sql_postponed_change *source = find_change(postponed, change.edit.target, old_key);
    sql_postponed_change *destination = find_change(postponed, change.edit.target, new_key);
    if (source)
        sql_remove_postponed(postponed, source);
    if (destination)
        make_permanent(destination);
    make_permanent(&change);
    add_change(postponed, change, &(sql_row){0});
}

/* Adds the deletion of the old row of @p change. Returns what is known of that row. */
static sql_row add_deletion(sql_postponed *postponed, sql_postponed_change change, qb_span old_key,
                            const sql_row *stored_row)
{
    sql_postponed_change *earlier = find_change(postponed, change.edit.target, old_key);
    if (earlier && stored_row && !earlier->edit.replaces_row)
        sql_complete_postponed_row(postponed, earlier, stored_row);
    const sql_row old_row = earlier ? earlier->edit.row : stored_row ? *stored_row : (sql_row){0};
    /* The table has no row for an invalid key, so removing the change that would insert one is
     * enough. */
    if (earlier && !change.edit.old_key) {
        sql_remove_postponed(postponed, earlier);
        return old_row;
    }
    change.edit = (sql_edit){.target = change.edit.target, .old_key = change.edit.old_key};
    change.rejection = change.edit.old_key ? nullptr : change.rejection;
    change.index_key = old_key;
    replace_change(postponed, change, (sql_row){0});
    return old_row;
}

static void add_row_change(sql_postponed *postponed, sql_postponed_change change,
                           const sql_change_details *details, const sql_row *stored_row)
{
    const sql_edit *edit = &change.edit;
    const sql_table *table = &edit->target->table;
    const qb_span old_key =
        make_index_key(postponed, table, edit->old_key, details->invalid_old_key);
    const qb_span new_key =
        make_index_key(postponed, table, edit->new_key, details->invalid_new_key);
    if (!stored_row && sql_edit_needs_key_update(edit)) {
        add_key_update(postponed, change, old_key, new_key);
        return;
    }
    const sql_row old_row =
        old_key.data ? add_deletion(postponed, change, old_key, stored_row) : (sql_row){0};
    if (!new_key.data)
        return;
    if (edit->new_key && edit->row.column_set && details->invalid_old_key.data)
        change.rejection = nullptr;
    change.edit.old_key = nullptr;
    change.index_key = new_key;
    replace_change(postponed, change, old_row);
}

qbr_status sql_postpone_edit(sql_postponed *postponed, const sql_edit *edit,
                             const sql_change_details *details, const sql_row *stored_row,
                             qbr_error *error)
{
    sql_postponed_table *table = get_table(postponed, edit->target);
    sql_postponed_change change = {.edit = *edit,
                                   .label = details->label,
                                   .prefix_count = details->prefix_count,
                                   .rejection = details->rejection};
    if (table && edit->is_truncation) {
        table->is_abandoned = false;
        remove_table_changes(postponed, edit->target, nullptr);
        make_permanent(&change);
        add_change(postponed, change, &(sql_row){0});
    } else if (table && !table->is_abandoned && details->has_key_mismatch) {
        table->is_abandoned = true;
        make_permanent(&change);
        add_change(postponed, change, &(sql_row){0});
    } else if (table && !table->is_abandoned) {
        add_row_change(postponed, change, details, stored_row);
    }
    return has_failed(postponed) ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sql_compact_postponed(sql_postponed *postponed, qbr_error *error)
{
    sql_postponed compacted = {0};
    for (size_t i = 0; i < postponed->tables.count; i++)
        QB_VECTOR_ADD(
            &compacted.tables,
            (sql_postponed_table){.target = postponed->tables.items[i].target,
                                  .is_abandoned = postponed->tables.items[i].is_abandoned});
    for (size_t i = 0; i < postponed->changes.count && !has_failed(&compacted); i++) {
        sql_postponed_change change = postponed->changes.items[i];
        if (change.is_removed)
            continue;
        change.index_key = copy_span(&compacted, change.index_key);
        add_change(&compacted, change, &(sql_row){0});
    }
    const bool is_complete = !has_failed(postponed) && !has_failed(&compacted);
    sql_postponed_free(postponed);
    *postponed = compacted;
    return is_complete ? QBR_OK : qb_fail_memory(error);
}

void sql_postponed_free(sql_postponed *postponed)
{
    QB_VECTOR_FREE(&postponed->changes);
    QB_VECTOR_FREE(&postponed->tables);
    QB_VECTOR_FREE(&postponed->slots);
    qb_arena_free(&postponed->arena);
    *postponed = (sql_postponed){0};
}
