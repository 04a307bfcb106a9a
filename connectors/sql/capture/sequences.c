#include "sql/capture/sequences.h"

#include "base/json_string.h"
#include "base/wait.h"

enum {
    LIST_LIFETIME_MS = 10'000
};

/* The columns of sync/sequences.sql. */
enum {
    COLUMN_NAME,
    COLUMN_EXPRESSION,
    COLUMN_NEEDS_PROBE
};

/* Appends the sequence in @p row of @p rows, unless the role cannot read its value. */
static qbr_status add_sequence(sync_sequence_list *list, sql_session *session, qb_span schema,
                               const sql_rows *rows, size_t row, qbr_error *error)
{
    const qb_span name = qb_span_from_text(sql_get_cell(rows, row, COLUMN_NAME));
    const char *expression = sql_get_cell(rows, row, COLUMN_EXPRESSION);
    int64_t ignored = 0;
    if (sql_get_cell(rows, row, COLUMN_NEEDS_PROBE) &&
        sql_execute_template(session, "SELECT {value}", SQL_VARS({"value", expression}),
                             &(sql_statement){.on_row = sql_on_integer_row, .context = &ignored},
                             error) != QBR_OK)
        return error->status == QBR_TRANSIENT ? QBR_TRANSIENT : qb_error_set_status(error, QBR_OK);
    qb_buffer_printf(&list->query, "%sSELECT %zu, %s", list->query.size > 0 ? " UNION ALL " : "",
                     list->sequences.count, expression);
    QB_VECTOR_ADD(&list->sequences,
                  (sync_sequence){.schema = schema,
                                  .name = name,
                                  .hash = qb_span_hash(name, qb_span_hash(schema, 0))});
    return QBR_OK;
}

static qbr_status list_sequences(sync_sequence_list *list, sql_session *session,
                                 const qb_span_vector *schemas, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "sync/sequences.sql");
    sql_rows rows = {.arena = &list->arena, .is_reused = true};
    qbr_status status = QBR_OK;
    qb_arena_clear(&list->arena);
    qb_buffer_clear(&list->query);
    list->sequences.count = 0;
    for (size_t i = 0; query && i < schemas->count && status == QBR_OK; i++) {
        const qb_span schema = qb_arena_copy(&list->arena, schemas->items[i]);
        status = sql_fetch_rows(session, query, SQL_VARS({"schema", schema.data}), &rows, error);
        for (size_t row = 0; row < rows.count && status == QBR_OK; row++)
            status = add_sequence(list, session, schema, &rows, row, error);
    }
    QB_VECTOR_FREE(&rows.cells);
    if (list->arena.failed || list->query.failed || list->sequences.failed)
        return qb_fail_memory(error);
    if (status == QBR_OK)
        list->expires_at = qb_monotonic_ms() + LIST_LIFETIME_MS;
    return status;
}

static bool store_value(void *context, const qb_span *cells, [[maybe_unused]] size_t count)
{
    sync_sequence_list *list = context;
    int64_t index = 0;
    if (qb_span_to_int(cells[0], &index) && (size_t)index < list->sequences.count) {
        sync_sequence *sequence = &list->sequences.items[index];
        sequence->has_value = cells[1].data && qb_span_to_int(cells[1], &sequence->value);
    }
    return true;
}

qbr_status sync_read_sequences(sync_sequence_list *list, sql_session *session,
                               const qb_span_vector *schemas, qbr_error *error)
{
    const bool is_expired = qb_monotonic_ms() >= list->expires_at;
    if (is_expired && list_sequences(list, session, schemas, error) != QBR_OK)
        return error->status;
    if (list->sequences.count == 0 ||
        sql_execute_template(
            session, "{query}", SQL_VARS({"query", qb_buffer_get_text(&list->query)}),
            &(sql_statement){.on_row = store_value, .context = list, .is_reused = true},
            error) == QBR_OK)
        return QBR_OK;
    list->expires_at = 0;
    qb_error_add_prefix(error, "cannot read the sequences");
    if (error->status == QBR_TRANSIENT || is_expired)
        return error->status;
    /* A sequence may have been dropped since it was listed. */
    error->cause = QBR_CAUSE_OUTDATED;
    return qb_error_set_status(error, QBR_TRANSIENT);
}

void sync_write_sequence(qb_buffer *out, const sync_sequence *sequence)
{
    qb_buffer_add_char(out, '[');
    qb_json_add_text(out, sequence->schema);
    qb_buffer_add_char(out, ',');
    qb_json_add_text(out, sequence->name);
    qb_buffer_add_char(out, ',');
    qb_buffer_add_int(out, sequence->value);
    qb_buffer_add_char(out, ']');
}

void sync_sequence_list_free(sync_sequence_list *list)
{
    QB_VECTOR_FREE(&list->sequences);
    qb_arena_free(&list->arena);
    qb_buffer_free(&list->query);
}
