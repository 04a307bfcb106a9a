#include "wal/relation.h"

#include <inttypes.h>

#include "sql/capture/column_ids.h"
#include "sql/capture/current_table.h"
#include "sql/capture/record.h"

/* Returns the index at which the relation @p id is, or would be inserted. */
static size_t find_index(const wal_relations *relations, uint32_t id)
{
    size_t low = 0;
    for (size_t high = relations->sorted.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (relations->sorted.items[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static qb_span format_entry(const pgoutput_frame *frame, size_t index, qb_arena *arena)
{
    char type[16];
    snprintf(type, sizeof type, " %" PRIu32, frame->ids.items[index]);
    return qb_arena_join(arena, frame->new_cells.items[index], qb_span_from_text(type));
}

/* The server describes a relation again after each VACUUM or ANALYZE. */
static bool has_same_columns(const wal_relation *relation, const pgoutput_frame *frame,
                             qb_arena *scratch)
{
    bool is_same = relation->column_count == frame->ids.count;
    for (size_t i = 0; i < relation->column_count && is_same; i++)
        is_same = qb_span_equal(relation->entries[i], format_entry(frame, i, scratch));
    return is_same;
}

qbr_status wal_define_relation(wal_relations *relations, const pgoutput_frame *frame,
                               qbr_error *error)
{
    qb_arena *arena = &relations->arena;
    const size_t index = find_index(relations, frame->relation_id);
    const bool exists =
        index < relations->sorted.count && relations->sorted.items[index]->id == frame->relation_id;
    qb_arena_clear(&relations->envelopes->scratch);
    if (exists &&
        has_same_columns(relations->sorted.items[index], frame, &relations->envelopes->scratch)) {
        /* A column may have been replaced by one of the same name and type. */
        relations->sorted.items[index]->is_catalog_checked = false;
        return QBR_OK;
    }
    wal_relation *relation = qb_arena_alloc_array(arena, 1, sizeof *relation);
    qb_span *entries = qb_arena_alloc_array(arena, frame->ids.count, sizeof *entries);
    if (arena->failed || !QB_VECTOR_RESERVE(&relations->sorted, 1))
        return qb_fail_memory(error);
    for (size_t i = 0; i < frame->ids.count; i++)
        entries[i] = format_entry(frame, i, arena);
    *relation = (wal_relation){
        .id = frame->relation_id, .column_count = frame->ids.count, .entries = entries};
    wal_relation **slot = relations->sorted.items + index;
    if (!exists)
        memmove((void *)(slot + 1), (void *)slot,
                (relations->sorted.count++ - index) * sizeof(wal_relation *));
    *slot = relation;
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status wal_get_format(sync_format **out, sync_envelopes *envelopes, const wal_table *table,
                          qb_span column_set, qbr_error *error)
{
    const char *definition = table->state.definition;
    const char *latest_definition = table->next.definition ? table->next.definition : definition;
    const qb_span key = qb_arena_join(&envelopes->scratch, qb_span_from_text(definition),
                                      qb_span_from_text(latest_definition));
    if ((*out = sync_find_format(envelopes, key, column_set)) != nullptr)
        return QBR_OK;
    return sync_add_format(out, envelopes, key, definition, latest_definition, column_set, error);
}

/* Returns the index of the entry for the column @p name, or SIZE_MAX. */
static size_t find_entry(const qb_span *entries, size_t count, qb_span name)
{
    for (size_t i = 0; i < count; i++) {
        const char *space = memrchr(entries[i].data, ' ', entries[i].size);
        if (space &&
            qb_span_equal((qb_span){entries[i].data, (size_t)(space - entries[i].data)}, name))
            return i;
    }
    return SIZE_MAX;
}

/* The columns that the state of a table names. */
typedef struct stored_columns {
    qb_span_vector entries;
    qb_span_vector input_names;
    qb_span_vector generated_names;
} stored_columns;

/* Lists the entries of @p relation, and at their indexes in the table's definition the generated
 * columns that the stream omits. */
static void merge_entries(qb_span_vector *out, wal_relation *relation, const stored_columns *stored)
{
    size_t generated_index = 0;
    for (size_t i = 0; i < relation->column_count || generated_index < relation->generated_count;) {
        if (generated_index < relation->generated_count) {
            const qb_span name = stored->generated_names.items[generated_index];
            const size_t index = find_entry(stored->entries.items, stored->entries.count, name);
            if (index == SIZE_MAX ||
                find_entry(relation->entries, relation->column_count, name) != SIZE_MAX) {
                relation->generated_indexes[generated_index++] = SIZE_MAX;
                continue;
            }
            if (index <= out->count || i == relation->column_count) {
                relation->generated_indexes[generated_index++] = out->count;
                QB_VECTOR_ADD(out, stored->entries.items[index]);
                continue;
            }
        }
        relation->cell_indexes[i] = out->count;
        QB_VECTOR_ADD(out, relation->entries[i]);
        i++;
    }
}

static qbr_status map_columns(wal_relations *relations, wal_relation *relation,
                              const stored_columns *stored, qbr_error *error)
{
    qb_arena *arena = &relations->arena;
    relation->input_count = stored->input_names.count;
    relation->generated_count = stored->generated_names.count;
    relation->cell_indexes = qb_arena_alloc_array(arena, relation->column_count, sizeof(size_t));
    relation->input_indexes = qb_arena_alloc_array(arena, relation->input_count, sizeof(size_t));
    relation->generated_indexes =
        qb_arena_alloc_array(arena, relation->generated_count, sizeof(size_t));
    if (arena->failed)
        return qb_fail_memory(error);
    qb_span_vector entries = {0};
    qb_buffer column_set = {0};
    merge_entries(&entries, relation, stored);
    for (size_t i = 0; i < relation->input_count; i++) {
        const qb_span name = stored->input_names.items[i];
        const size_t index = find_entry(entries.items, entries.count, name);
        const size_t stored_index = find_entry(stored->entries.items, stored->entries.count, name);
        relation->input_indexes[i] = index;
        relation->lacks_input |=
            index >= entries.count || stored_index >= stored->entries.count ||
            !qb_span_equal(entries.items[index], stored->entries.items[stored_index]);
    }
    for (size_t i = 0; i < entries.count; i++)
        record_add(&column_set, entries.items[i]);
    const qbr_status status =
        entries.failed || column_set.failed
            ? qb_fail_memory(error)
            : wal_get_format(&relation->format, relations->envelopes, relation->table,
                             qb_buffer_get_span(&column_set), error);
    QB_VECTOR_FREE(&entries);
    qb_buffer_free(&column_set);
    return status;
}

/* Sets `relation->evaluated_state`, and @p layout to its definition. A new condition also applies
 * to the changes that precede its transition. */
static qbr_status select_evaluated_state(wal_relation *relation, sync_layout *layout,
                                         qb_arena *arena, qbr_error *error)
{
    const wal_table *table = relation->table;
    sync_layout next = {0};
    if (sync_read_layout(layout, table->state.definition, arena, error) != QBR_OK ||
        (table->next.definition &&
         sync_read_layout(&next, table->next.definition, arena, error) != QBR_OK))
        return error->status;
    const bool has_new_condition =
        next.condition.data && !qb_span_equal(layout->condition, next.condition);
    relation->evaluated_state = has_new_condition ? &table->next : &table->state;
    /* A table that is gone or skipped has no query. */
    relation->lacks_input = has_new_condition && !table->next.query;
    if (has_new_condition)
        *layout = next;
    return QBR_OK;
}

static qbr_status bind_relation(wal_relations *relations, wal_relation *relation, qbr_error *error)
{
    const wal_progress *progress = relations->progress;
    relation->table = nullptr;
    relation->is_catalog_checked = false;
    for (size_t i = 0; i < progress->tables.count && !relation->table; i++)
        if (wal_find_leaf(&progress->tables.items[i]->state, relation->id))
            relation->table = progress->tables.items[i];
    if (!relation->table)
        return QBR_OK;
    qb_arena arena = {0};
    stored_columns stored = {0};
    sync_layout layout = {0};
    qbr_status status = select_evaluated_state(relation, &layout, &arena, error);
    const wal_table_state *state = relation->evaluated_state;
    if (status == QBR_OK &&
        (!record_read(layout.column_set, &stored.entries, &arena) ||
         (state->query && !record_read(state->input_names, &stored.input_names, &arena)) ||
         (state->generated_names.data &&
          !record_read(state->generated_names, &stored.generated_names, &arena))))
        status = qb_fail_memory(error);
    if (status == QBR_OK)
        status = map_columns(relations, relation, &stored, error);
    QB_VECTOR_FREE(&stored.entries);
    QB_VECTOR_FREE(&stored.input_names);
    QB_VECTOR_FREE(&stored.generated_names);
    qb_arena_free(&arena);
    return status;
}

static qbr_status check_ddl_is_visible(const wal_relations *relations, const wal_relation *relation,
                                       qbr_error *error)
{
    sync_envelopes *envelopes = relations->envelopes;
    char id[16];
    char xid[16];
    const char *row = nullptr;
    snprintf(id, sizeof id, "%" PRIu32, relation->id);
    snprintf(xid, sizeof xid, "%" PRIu32, relations->xid);
    if (sync_read_cell_from_file(envelopes->log, "wal/uncommitted_ddl.sql",
                                 SQL_VARS({"id", id}, {"xid", xid}), &row, &envelopes->scratch,
                                 error) != QBR_OK)
        return error->status;
    if (!row)
        return QBR_OK;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "transaction %s has altered table %s, and is not visible yet", xid,
                      relation->table->source);
}

/* The stream has no column numbers, so this reads them from the catalog. */
static qbr_status check_selection(const wal_relations *relations, wal_relation *relation,
                                  qbr_error *error)
{
    if (!relation->format->layout.column_ids.data)
        return QBR_OK;
    sql_session *session = relations->envelopes->log->session;
    qb_arena *scratch = &relations->envelopes->scratch;
    const sync_layout *layout = &relation->format->layout;
    sync_logged_columns logged = {.column_set = relation->format->column_set,
                                  .input_names = relation->evaluated_state->input_names};
    if (sync_read_column_ids(session, layout->schema.data, layout->table.data, &logged.current_ids,
                             scratch, error) != QBR_OK)
        return error->status;
    relation->lacks_input |= sync_could_reveal_excluded(session->dialect, layout, &logged, scratch);
    return QBR_OK;
}

/* The server describes a relation again before the first change that follows any DDL. */
static qbr_status check_catalog(const wal_relations *relations, wal_relation *relation,
                                qbr_error *error)
{
    sync_format *format = relation->format;
    if (!relation->table)
        return QBR_OK;
    if (check_ddl_is_visible(relations, relation, error) != QBR_OK ||
        sync_check_obsolete_key(relations->envelopes->log, &format->layout,
                                &format->has_obsolete_key, error) != QBR_OK)
        return error->status;
    return check_selection(relations, relation, error);
}

qbr_status wal_get_relation(wal_relation **out, wal_relations *relations, uint32_t id,
                            qbr_error *error)
{
    const size_t index = find_index(relations, id);
    if (index == relations->sorted.count || relations->sorted.items[index]->id != id)
        return qb_fail(error, QBR_FAILED,
                       "the replication stream has a change of undescribed relation %" PRIu32, id);
    wal_relation **slot = &relations->sorted.items[index];
    if ((*slot)->generation != relations->generation + 1) {
        wal_relation *relation = qb_arena_alloc_array(&relations->arena, 1, sizeof *relation);
        if (!relation)
            return qb_fail_memory(error);
        *relation = **slot;
        relation->generation = relations->generation + 1;
        if (bind_relation(relations, relation, error) != QBR_OK)
            return error->status;
        *slot = relation;
    }
    if (!(*slot)->is_catalog_checked && check_catalog(relations, *slot, error) != QBR_OK)
        return error->status;
    (*slot)->is_catalog_checked = true;
    *out = *slot;
    return QBR_OK;
}

void wal_relations_free(wal_relations *relations)
{
    qb_arena_free(&relations->arena);
    QB_VECTOR_FREE(&relations->sorted);
}
