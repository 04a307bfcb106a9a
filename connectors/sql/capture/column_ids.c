#include "sql/capture/column_ids.h"

#include "message/row.h"
#include "sql/capture/record.h"

/* The columns of sync/column_ids.sql. */
enum {
    ID_NAME,
    ID_TABLE_ID,
    ID_NUMBER,
    ID_VERSION,
    ID_TYPE,
    ID_CELL_COUNT
};

qbr_status sync_read_column_ids(sql_session *session, const char *schema, const char *name,
                                const char **out, qb_arena *arena, qbr_error *error)
{
    sql_rows rows = {.arena = arena, .is_reused = session->dialect == &sql_postgresql};
    qb_buffer record = {0};
    const qbr_status status =
        sql_fetch_rows(session, sql_get_dialect_file(session->dialect, "sync/column_ids.sql"),
                       SQL_VARS({"bare_schema", schema}, {"name", name}), &rows, error);
    for (size_t i = 0; i < rows.cells.count; i++)
        record_add(&record, rows.cells.items[i]);
    QB_VECTOR_FREE(&rows.cells);
    const char *text = qb_arena_take_text(arena, &record);
    *out = rows.count > 0 ? text : nullptr;
    return status == QBR_OK && arena->failed ? qb_fail_memory(error) : status;
}

/* Returns a zeroed id for each @p cells_per_id cells of @p record, and the cells in @p cells. */
static sync_column_ids allocate_ids(qb_span record, size_t cells_per_id, qb_span_vector *cells,
                                    qb_arena *arena)
{
    const size_t count = record_read(record, cells, arena) ? cells->count / cells_per_id : 0;
    sync_column_id *items = qb_arena_alloc_array(arena, count, sizeof *items);
    arena->failed |= cells->failed;
    return (sync_column_ids){items, items ? count : 0};
}

qbr_status sync_read_table_ids(sync_log *log, sync_table *table, qbr_error *error)
{
    sql_table *source = &table->table;
    if (sync_read_column_ids(log->session, source->catalog_name.schema, source->name,
                             &table->column_ids, &source->arena, error) != QBR_OK)
        return error->status;
    return table->column_ids
               ? QBR_OK
               : qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                            "table \"%s\" was dropped or renamed while it was described",
                            source->name);
}

sync_column_ids sync_parse_column_ids(qb_span record, qb_arena *arena)
{
    qb_span_vector cells = {0};
    const sync_column_ids ids = allocate_ids(record, ID_CELL_COUNT, &cells, arena);
    for (size_t i = 0; i < ids.count; i++) {
        const qb_span *row = &cells.items[i * ID_CELL_COUNT];
        ids.items[i] = (sync_column_id){row[ID_NAME], row[ID_TABLE_ID], row[ID_NUMBER],
                                        row[ID_VERSION], row[ID_TYPE]};
    }
    QB_VECTOR_FREE(&cells);
    return ids;
}

/* An entry of a column set is a name, a space and a type. */
static sync_column_ids parse_column_set(qb_span column_set, qb_arena *arena)
{
    qb_span_vector entries = {0};
    const sync_column_ids ids = allocate_ids(column_set, 1, &entries, arena);
    for (size_t i = 0; i < ids.count; i++) {
        const qb_span entry = entries.items[i];
        const char *space = entry.data ? memrchr(entry.data, ' ', entry.size) : nullptr;
        if (!space)
            continue;
        ids.items[i].name = (qb_span){entry.data, (size_t)(space - entry.data)};
        ids.items[i].type = qb_span_skip(entry, ids.items[i].name.size + 1);
    }
    QB_VECTOR_FREE(&entries);
    return ids;
}

size_t sync_find_column_id(sync_column_ids ids, qb_span name)
{
    size_t folded_index = ids.count;
    for (size_t i = 0; i < ids.count; i++) {
        if (qb_span_equal(ids.items[i].name, name))
            return i;
        if (qb_span_equal_fold(ids.items[i].name, name))
            folded_index = i;
    }
    return folded_index;
}

static bool is_reordered(sync_column_ids stored, size_t stored_index, sync_column_ids current,
                         size_t current_index)
{
    for (size_t i = 0; i < stored.count; i++) {
        const size_t index = sync_find_column_id(current, stored.items[i].name);
        if (index < current.count && (i < stored_index) != (index < current_index))
            return true;
    }
    return false;
}

/* The consecutive columns on each side of one column whose names another list of columns lacks. */
typedef struct unmatched_neighbors {
    size_t before_count;
    size_t after_count;
} unmatched_neighbors;

static unmatched_neighbors count_unmatched_neighbors(sync_column_ids ids, size_t index,
                                                     sync_column_ids other)
{
    size_t first = index;
    size_t last = index;
    while (first > 0 && sync_find_column_id(other, ids.items[first - 1].name) == other.count)
        first--;
    while (last + 1 < ids.count &&
           sync_find_column_id(other, ids.items[last + 1].name) == other.count)
        last++;
    return (unmatched_neighbors){index - first, last - index};
}

/* A renamed column keeps its position and its type. So a neighbor whose name has disappeared may
 * have the name of the column at @p stored_index now, unless the positions or the types rule that
 * out. Dropping the neighbor can leave the same catalog as dropping the column and renaming the
 * neighbor. */
static bool may_be_renamed_neighbor(sync_column_ids stored, size_t stored_index,
                                    sync_column_ids current, size_t current_index)
{
    const unmatched_neighbors removed = count_unmatched_neighbors(stored, stored_index, current);
    const unmatched_neighbors added = count_unmatched_neighbors(current, current_index, stored);
    const qb_span type = current.items[current_index].type;
    const bool keeps_type = qb_span_equal(stored.items[stored_index].type, type);
    const bool keeps_position =
        removed.before_count == added.before_count && removed.after_count <= added.after_count;
    if (removed.before_count + removed.after_count == 0)
        return false;
    if (!keeps_type && !keeps_position)
        return true;
    if (keeps_type && keeps_position)
        return false;
    for (size_t i = stored_index - removed.before_count; i <= stored_index + removed.after_count;
         i++)
        if (i != stored_index && qb_span_equal(stored.items[i].type, type))
            return true;
    return false;
}

bool sync_is_column_replaced(sync_column_ids stored, size_t index, sync_column_ids current)
{
    const sync_column_id *old_id = &stored.items[index];
    const size_t current_index = sync_find_column_id(current, old_id->name);
    if (current_index == current.count)
        return false;
    const sync_column_id *new_id = &current.items[current_index];
    const bool is_same_table =
        old_id->table_id.data && qb_span_equal(old_id->table_id, new_id->table_id);
    if (is_same_table && old_id->number.data)
        return !qb_span_equal(old_id->number, new_id->number);
    /* SQLite's ALTER TABLE only appends columns. */
    if (is_same_table && current_index > index)
        return true;
    return is_reordered(stored, index, current, current_index) ||
           may_be_renamed_neighbor(stored, index, current, current_index);
}

unsigned sync_get_referring_options(const sql_dialect *dialect, const sync_layout *layout,
                                    qb_span name, qb_arena *arena)
{
    unsigned options = 0;
    if (record_contains(layout->sent_columns, name, arena))
        options |= SYNC_OPTION_COLUMNS;
    if (sync_condition_has_name(dialect, layout->condition, name))
        options |= SYNC_OPTION_WHERE;
    return options;
}

/* Whether the column @p id has had its name all the time until @p current was read. */
static bool is_unaltered(const sync_column_id *id, sync_column_ids current)
{
    const size_t index = sync_find_column_id(current, id->name);
    return index < current.count && qb_span_equal(current.items[index].table_id, id->table_id) &&
           qb_span_equal(current.items[index].version, id->version);
}

static bool has_column_number(sync_column_ids ids, const sync_column_id *id)
{
    for (size_t i = 0; id->number.data && i < ids.count; i++)
        if (qb_span_equal(ids.items[i].table_id, id->table_id) &&
            qb_span_equal(ids.items[i].number, id->number))
            return true;
    return false;
}

/* Whether the column at @p index of @p stored must be the one of that name in @p logged, which has
 * no column numbers. A column that both @p stored and @p current have existed in between, and a new
 * one is appended. So those columns and the dropped ones bound the column's position. */
static bool is_identified_by_position(sync_column_ids stored, size_t index, sync_column_ids current,
                                      sync_column_ids logged)
{
    size_t before_count = 0;
    size_t remaining_count = 0; /* Includes the column itself. */
    for (size_t i = 0; i < stored.count; i++) {
        const bool exists = has_column_number(current, &stored.items[i]);
        if (i == index && !exists)
            return false;
        if (exists && i < index)
            before_count++;
        else if (exists)
            remaining_count++;
    }
    return sync_find_column_id(logged, stored.items[index].name) == before_count &&
           (before_count == index || before_count + remaining_count == logged.count) &&
           !is_reordered(stored, index, logged, before_count);
}

/* A column set reveals a renaming that has been undone since. It has no column numbers, and a
 * partition can have another column order, so it is consulted only for a column that was altered.
 */
bool sync_could_reveal_excluded(const sql_dialect *dialect, const sync_layout *stored,
                                const sync_logged_columns *logged, qb_arena *arena)
{
    if (qb_span_equal_text(stored->column_ids, logged->current_ids))
        return false;
    const sync_column_ids ids = sync_parse_column_ids(stored->column_ids, arena);
    const sync_column_ids current =
        sync_parse_column_ids(qb_span_from_text(logged->current_ids), arena);
    const sync_column_ids logged_ids = parse_column_set(logged->column_set, arena);
    for (size_t i = 0; i < ids.count; i++) {
        const qb_span name = ids.items[i].name;
        if (sync_get_referring_options(dialect, stored, name, arena) == 0 &&
            !record_contains(logged->input_names, name, arena))
            continue;
        if (sync_is_column_replaced(ids, i, current) ||
            (!is_unaltered(&ids.items[i], current) && sync_is_column_replaced(ids, i, logged_ids) &&
             !is_identified_by_position(ids, i, current, logged_ids)))
            return true;
    }
    return arena->failed;
}

/* A trigger logs a change only if each name in its capture exists, so no type is needed. */
bool sync_could_names_reveal_excluded(const sync_layout *sent, qb_span names, qb_arena *arena)
{
    const sync_column_ids ids = sync_parse_column_ids(sent->column_ids, arena);
    qb_span_vector cells = {0};
    const sync_column_ids logged_ids = allocate_ids(names, 1, &cells, arena);
    for (size_t i = 0; i < logged_ids.count; i++)
        logged_ids.items[i].name = cells.items[i];
    QB_VECTOR_FREE(&cells);
    const bool excludes_columns = sent->column_count < ids.count;
    for (size_t i = 0; i < ids.count; i++) {
        const qb_span name = ids.items[i].name;
        const bool is_sent =
            qb_column_find(sent->columns, sent->column_count, name) < sent->column_count;
        if (!(excludes_columns && is_sent) &&
            !sync_condition_has_name(&sql_mariadb, sent->condition, name))
            continue;
        const size_t logged_index = sync_find_column_id(logged_ids, name);
        if (logged_index == logged_ids.count || is_reordered(ids, i, logged_ids, logged_index))
            return true;
    }
    return arena->failed;
}
