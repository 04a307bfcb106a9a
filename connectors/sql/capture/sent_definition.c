#include "sql/capture/sent_definition.h"

#include "sql/capture/current_table.h"
#include "sql/capture/record.h"
#include "sql/replica/table_definition.h"

typedef struct layout_definer {
    sync_log *log;
    const sync_layout *layout;
    qb_span_vector entries; /* Of the changes' column set. */
    sql_table_definition stored;
    sql_table current; /* Described only if `stored` lacks a column. */
    bool is_described;
    qb_arena arena;
} layout_definer;

/* Whether the column @p name has another type than when the capture was defined. */
static bool is_retyped(layout_definer *definer, qb_span name)
{
    for (size_t i = 0; i < definer->entries.count; i++) {
        const qb_span entry = definer->entries.items[i];
        const char *space = memrchr(entry.data, ' ', entry.size);
        if (space && qb_span_equal((qb_span){entry.data, (size_t)(space - entry.data)}, name))
            return !record_contains(definer->layout->column_set, entry, &definer->arena);
    }
    return false;
}

/* A column that was added or retyped after the capture is defined as the table has it now. */
static qbr_status define_column(layout_definer *definer, qb_span name, sql_column_definition *out,
                                qbr_error *error)
{
    const sql_column_definition *stored = sql_find_defined_column(&definer->stored, name);
    if (stored && !is_retyped(definer, name)) {
        *out = *stored;
        return QBR_OK;
    }
    if (!definer->is_described && sync_describe_current_table(definer->log, definer->layout,
                                                              &definer->current, error) != QBR_OK)
        return error->status;
    definer->is_described = true;
    *out = (sql_column_definition){.name = qb_arena_copy(&definer->arena, name).data,
                                   .family = SQL_FAMILY_ANY,
                                   .scale = QB_ANY_SCALE,
                                   .source_type = ""};
    for (size_t i = 0; i < definer->current.column_count; i++)
        if (qb_span_equal(definer->current.columns[i].name, name))
            *out = sql_define_column(&definer->current, i);
    return QBR_OK;
}

static qbr_status write_definition(layout_definer *definer, qb_buffer *out, qbr_error *error)
{
    const sync_layout *layout = definer->layout;
    if (sql_read_definition(&definer->stored, layout->table_definition, &definer->arena, error) !=
        QBR_OK)
        return error->status;
    sql_column_definition *columns =
        qb_arena_alloc_array(&definer->arena, layout->column_count, sizeof *columns);
    if (!columns)
        return qb_fail_memory(error);
    for (size_t i = 0; i < layout->column_count; i++) {
        if (define_column(definer, layout->columns[i].name, &columns[i], error) != QBR_OK)
            return error->status;
        columns[i].key_position = 0;
    }
    for (size_t i = 0; i < layout->key_count; i++) {
        if (columns[layout->key[i]].key_position > 0)
            return QBR_OK; /* A column of the key was dropped. */
        columns[layout->key[i]].key_position = i + 1;
        columns[layout->key[i]].collation =
            qb_arena_copy(&definer->arena, layout->collations[i]).data;
    }
    sql_write_definition(
        out, &(sql_table_definition){definer->stored.name, layout->column_count, columns});
    return QBR_OK;
}

qbr_status sync_define_layout(qb_span *out, sync_log *log, const sync_layout *layout,
                              qb_span column_set, qb_arena *arena, qbr_error *error)
{
    *out = (qb_span){0};
    if (!layout->table_definition.data || layout->key_count == 0)
        return QBR_OK;
    layout_definer definer = {.log = log, .layout = layout};
    qb_buffer json = {0};
    qbr_status status =
        column_set.data && !record_read(column_set, &definer.entries, &definer.arena)
            ? qb_fail_memory(error)
            : write_definition(&definer, &json, error);
    if (json.size > 0)
        *out = qb_arena_copy(arena, qb_buffer_get_span(&json));
    if (json.failed || definer.arena.failed || arena->failed)
        status = qb_fail_memory(error);
    qb_buffer_free(&json);
    QB_VECTOR_FREE(&definer.entries);
    sql_table_free(&definer.current);
    qb_arena_free(&definer.arena);
    return status;
}
