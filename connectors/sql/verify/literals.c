#include "sql/verify/literals.h"

#include "sql/verify/query.h"

enum {
    MAX_LITERALS_PER_QUERY = 100
};

static bool is_parsed_by_database(const verify_pair *pair, size_t index)
{
    const qb_column *column = verify_get_column(pair, VERIFY_REPLICA, index);
    return index >= pair->key_count && !column->is_uuid &&
           (column->kind == QB_LITERAL || column->kind == QB_ARRAY ||
            column->kind == QB_ZONED_LIST);
}

bool verify_has_literals(const verify_pair *pair)
{
    for (size_t i = 0; i < pair->column_count; i++)
        if (is_parsed_by_database(pair, i))
            return true;
    return false;
}

qbr_status verify_add_literals(verify_literal_batch *batch,
                               const qb_span *const rows[VERIFY_SIDE_COUNT], qb_span **parsed_cells,
                               qbr_error *error)
{
    const verify_pair *pair = batch->hasher->pair;
    for (size_t i = 0; i < pair->column_count; i++) {
        const qb_span cell = rows[VERIFY_SOURCE][i];
        if (!is_parsed_by_database(pair, i) || !cell.data || !rows[VERIFY_REPLICA][i].data)
            continue;
        /* The conversion rejects what the database would round or truncate. */
        qb_span text = {0};
        const qbr_status status =
            verify_convert_cell(batch->hasher, VERIFY_SOURCE, i, cell, &text, error);
        if (status == QBR_ITEM)
            continue;
        if (status != QBR_OK)
            return status;
        if (!*parsed_cells)
            *parsed_cells = qb_arena_alloc_array(batch->arena, pair->column_count, sizeof text);
        text = qb_arena_copy(batch->arena, text);
        if (batch->arena->failed)
            return qb_fail_memory(error);
        if (qb_span_equal(text, rows[VERIFY_REPLICA][i]))
            (*parsed_cells)[i] = text;
        else
            QB_VECTOR_ADD(&batch->literals, (verify_literal){i, text, &(*parsed_cells)[i]});
    }
    return batch->literals.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status try_literals(verify_literal_batch *batch, const verify_literal *literals,
                               size_t count, qbr_error *error)
{
    const verify_pair *pair = batch->hasher->pair;
    const verify_side *side = &pair->sides[VERIFY_REPLICA];
    const char *template =
        sql_get_dialect_file(side->database->session->dialect, "verify/parse_literal.sql");
    sql_builder *builder = verify_begin_query(side);
    for (size_t i = 0; i < count; i++) {
        const sql_column *column = verify_get_sql_column(pair, VERIFY_REPLICA, literals[i].index);
        const char *read =
            sql_format_template(column->read_template, SQL_VARS({"value", "parsed"}), batch->arena);
        sql_add_text(builder, i > 0 ? ", " : "");
        sql_add_template(builder, template,
                         SQL_VARS({"text", literals[i].text.data}, {"read", read},
                                  {"type", column->declared_type}));
    }
    sql_rows rows = {.arena = batch->arena};
    qbr_status status = verify_run_query(
        side, &(sql_statement){.on_row = sql_collect_row, .context = &rows}, error);
    if (batch->arena->failed || rows.cells.failed)
        status = qb_fail_memory(error);
    for (size_t i = 0; i < count && i < rows.cells.count && status == QBR_OK; i++)
        *literals[i].parsed_cell = rows.cells.items[i];
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

/* Some types report malformed text as a syntax error, which is QBR_FAILED. */
static bool is_rejection(qbr_status status)
{
    return status == QBR_ITEM || status == QBR_FAILED;
}

qbr_status verify_parse_literals(verify_literal_batch *batch, qbr_error *error)
{
    for (size_t start = 0; start < batch->literals.count; start += MAX_LITERALS_PER_QUERY) {
        const verify_literal *literals = batch->literals.items + start;
        const size_t count = qb_min(MAX_LITERALS_PER_QUERY, batch->literals.count - start);
        qbr_status status = try_literals(batch, literals, count, error);
        const bool has_rejection = is_rejection(status);
        for (size_t i = 0; has_rejection && i < count && status != QBR_TRANSIENT; i++)
            status = try_literals(batch, &literals[i], 1, error);
        if (status != QBR_OK && !is_rejection(status))
            return status;
    }
    return batch->arena->failed ? qb_fail_memory(error) : QBR_OK;
}
