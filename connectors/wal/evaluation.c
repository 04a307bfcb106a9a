#include "wal/evaluation.h"

#include <ctype.h>

#include "sql/capture/record.h"

/* The columns of wal/columns.sql. */
enum {
    COLUMN_NAME,
    COLUMN_IDENTIFIER,
    COLUMN_COLLATION,
    COLUMN_EXPRESSION,
    COLUMN_RISK
};

/* The lists in wal/evaluate.sql, and the names for the table's state. */
typedef struct query_parts {
    qb_buffer arrays, array_names, inputs, expressions, results;
    qb_buffer input_names, generated_names;
    size_t input_count;
    bool has_expression;
} query_parts;

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* Whether @p text, which is canonical SQL or nullptr, may refer to the column @p identifier. */
static bool mentions_column(const char *text, const char *identifier)
{
    for (const char *match = text; match && (match = strstr(match, identifier)); match++)
        if ((match == text || !is_name_character(match[-1])) &&
            !is_name_character(match[strlen(identifier)]))
            return true;
    return false;
}

/* A column that is neither sent nor in the condition only keeps its index. */
static qbr_status add_generated_column(query_parts *parts, const sync_log *log, sync_table *table,
                                       const sql_rows *columns, size_t index, qbr_error *error)
{
    const char *identifier = sql_get_cell(columns, index, COLUMN_IDENTIFIER);
    const char *risk = sql_get_cell(columns, index, COLUMN_RISK);
    const qb_span name = qb_span_from_text(sql_get_cell(columns, index, COLUMN_NAME));
    const bool is_needed =
        mentions_column(table->condition, identifier) || !table->sent_columns ||
        record_contains(qb_span_from_text(table->sent_columns), name, &table->table.arena);
    parts->has_expression |= is_needed;
    qb_buffer_printf(&parts->expressions, ", %s%s AS %s",
                     is_needed ? sql_get_cell(columns, index, COLUMN_EXPRESSION) : "NULL",
                     is_needed ? sql_get_cell(columns, index, COLUMN_COLLATION) : "", identifier);
    qb_buffer_printf(&parts->results, ", %s", identifier);
    record_add(&parts->generated_names, name);
    if (!is_needed || !risk || log->options.allow_loss)
        return QBR_OK;
    (void)qb_fail(
        error, QBR_FAILED,
        "generated column \"%.*s\" is not in the write-ahead log before PostgreSQL 18, and "
        "its expression %s",
        QB_SPAN_ARGS(name), risk);
    qb_error_set_hint(error,
                      "leave the column out with --columns, use --capture triggers, or accept "
                      "that a replica could diverge with --allow-loss");
    return QBR_FAILED;
}

static void add_input_column(query_parts *parts, const sql_rows *columns, size_t index,
                             const sql_column *column)
{
    const size_t number = ++parts->input_count;
    qb_buffer_printf(&parts->arrays, "%sunnest(CAST($%zu AS text[]))", number > 1 ? ", " : "",
                     number);
    qb_buffer_printf(&parts->array_names, "c%zu, ", number);
    qb_buffer_printf(&parts->inputs, ", CAST(c%zu AS %s)%s AS %s", number,
                     column->is_money ? "money" : column->type,
                     sql_get_cell(columns, index, COLUMN_COLLATION),
                     sql_get_cell(columns, index, COLUMN_IDENTIFIER));
    record_add(&parts->input_names, qb_span_from_text(sql_get_cell(columns, index, COLUMN_NAME)));
}

/* A query needs an array to count the rows, and so has at least one input. */
static qbr_status list_columns(query_parts *parts, const sync_log *log, sync_table *table,
                               const sql_rows *columns, qbr_error *error)
{
    size_t last_stored = 0;
    for (size_t i = 0; i < columns->count; i++)
        if (sql_get_cell(columns, i, COLUMN_EXPRESSION) &&
            add_generated_column(parts, log, table, columns, i, error) != QBR_OK)
            return error->status;
    for (size_t i = 0; i < columns->count; i++) {
        const char *identifier = sql_get_cell(columns, i, COLUMN_IDENTIFIER);
        if (sql_get_cell(columns, i, COLUMN_EXPRESSION))
            continue;
        last_stored = i;
        if (mentions_column(qb_buffer_get_text(&parts->expressions), identifier) ||
            mentions_column(table->condition, identifier))
            add_input_column(parts, columns, i, &table->table.sql[i]);
    }
    if (parts->input_count == 0)
        add_input_column(parts, columns, last_stored, &table->table.sql[last_stored]);
    return QBR_OK;
}

static void format_query(const sync_log *log, sync_table *table, query_parts *parts,
                         wal_table_state *out)
{
    qb_arena *scratch = &table->table.arena;
    const sql_var *vars =
        SQL_VARS({"condition", table->condition ? table->condition : "true"},
                 {"arrays", qb_arena_take_text(scratch, &parts->arrays)},
                 {"names", qb_arena_take_text(scratch, &parts->array_names)},
                 {"inputs", qb_arena_take_text(scratch, &parts->inputs)},
                 {"expressions", qb_arena_take_text(scratch, &parts->expressions)},
                 {"results", qb_arena_take_text(scratch, &parts->results)});
    const char *input_names = qb_arena_take_text(&out->arena, &parts->input_names);
    const char *generated_names = qb_arena_take_text(&out->arena, &parts->generated_names);
    out->generated_names = qb_span_from_text(generated_names[0] ? generated_names : nullptr);
    if (!table->condition && !parts->has_expression)
        return;
    out->query = sql_format_template(
        sql_get_dialect_file(log->session->dialect, "wal/evaluate.sql"), vars, &out->arena);
    out->input_names = qb_span_from_text(input_names);
}

static bool has_generated_column(const sql_table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_generated)
            return true;
    return false;
}

qbr_status wal_build_query(sync_log *log, sync_table *table, wal_table_state *out, qbr_error *error)
{
    if (!table->condition && !has_generated_column(&table->table))
        return QBR_OK;
    sql_rows columns = {.arena = &table->table.arena};
    qbr_status status =
        sql_fetch_rows(log->session, sql_get_dialect_file(log->session->dialect, "wal/columns.sql"),
                       table->vars, &columns, error);
    if (status == QBR_OK && columns.count != table->table.column_count)
        status = qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                            "table \"%s\" changed while it was described", table->table.name);
    if (status == QBR_OK) {
        query_parts parts = {0};
        status = list_columns(&parts, log, table, &columns, error);
        format_query(log, table, &parts, out);
    }
    QB_VECTOR_FREE(&columns.cells);
    if (status == QBR_OK && (out->arena.failed || table->table.arena.failed))
        return qb_fail_memory(error);
    return status == QBR_OK && out->query ? sync_run_check(log, "wal/code.sql", table->vars, error)
                                          : status;
}

/* One row of an event. */
typedef struct evaluated_row {
    const wal_relation *relation;
    qb_span **cells; /* Set to nullptr if the row does not meet the condition. */
} evaluated_row;

typedef struct evaluation {
    QB_VECTOR(evaluated_row) rows;
    size_t result_count;
    qb_arena *arena;
} evaluation;

static bool on_result(void *context, const qb_span *cells, size_t count)
{
    evaluation *self = context;
    if (self->result_count++ >= self->rows.count)
        return true;
    const evaluated_row *row = &self->rows.items[self->result_count - 1];
    for (size_t i = 0; i < row->relation->generated_count && i + 1 < count; i++)
        if (row->relation->generated_indexes[i] != SIZE_MAX)
            (*row->cells)[row->relation->generated_indexes[i]] =
                qb_arena_copy(self->arena, cells[i + 1]);
    if (!qb_span_equal_text(cells[0], "t"))
        *row->cells = nullptr;
    return true;
}

static qb_span format_array(const evaluation *self, size_t input_index, qb_arena *arena)
{
    qb_buffer array = {0};
    for (size_t i = 0; i < self->rows.count; i++) {
        const evaluated_row *row = &self->rows.items[i];
        const size_t index = row->relation->input_indexes[input_index];
        qb_buffer_add_char(&array, i > 0 ? ',' : '{');
        if (!(*row->cells)[index].data)
            qb_buffer_add_text(&array, "NULL");
        else
            qb_array_add_element(&array, (*row->cells)[index]);
    }
    qb_buffer_add_char(&array, '}');
    return qb_span_from_text(qb_arena_take_text(arena, &array));
}

static qbr_status run_query(sql_session *session, evaluation *self, const wal_relation *relation,
                            qbr_error *error)
{
    qb_arena arena = {0};
    sql_param *params = qb_arena_alloc_array(&arena, relation->input_count, sizeof *params);
    for (size_t i = 0; params && i < relation->input_count; i++)
        params[i].value = format_array(self, i, &arena);
    sql_statement statement = {.text = relation->evaluated_state->query,
                               .params = params,
                               .param_count = relation->input_count,
                               .on_row = on_result,
                               .context = self,
                               .is_reused = true};
    qbr_status status = arena.failed || self->rows.failed
                            ? qb_fail_memory(error)
                            : sql_run_statements(session, &statement, 1, error);
    qb_arena_free(&arena);
    if (status == QBR_OK && self->result_count != self->rows.count)
        status = qb_fail(error, QBR_FAILED, "the server evaluated %zu rows, expected %zu",
                         self->result_count, self->rows.count);
    return status == QBR_OK && self->arena->failed ? qb_fail_memory(error) : status;
}

static void update_operation(wal_event *event)
{
    event->needs_evaluation = false;
    event->is_dropped = !event->old_cells && !event->new_cells;
    if (!event->old_cells)
        event->operation = 'c';
    else if (!event->new_cells)
        event->operation = 'd';
}

qbr_status wal_evaluate_events(sql_session *session, wal_stream *stream, size_t first_index,
                               qbr_error *error)
{
    wal_event *const first = &stream->events.items[first_index];
    const wal_event *const end = stream->events.items + stream->events.count;
    const wal_table *table = first->relation->table;
    evaluation self = {.arena = stream->arenas};
    for (wal_event *event = first; event < end; event++) {
        if (!event->needs_evaluation || event->relation->table != table)
            continue;
        if (event->old_cells)
            QB_VECTOR_ADD(&self.rows, (evaluated_row){event->relation, &event->old_cells});
        if (event->new_cells)
            QB_VECTOR_ADD(&self.rows, (evaluated_row){event->relation, &event->new_cells});
    }
    const qbr_status status = run_query(session, &self, first->relation, error);
    for (wal_event *event = first; event < end; event++) {
        if (!event->needs_evaluation || event->relation->table != table)
            continue;
        update_operation(event);
        event->is_dropped |= status != QBR_OK;
    }
    QB_VECTOR_FREE(&self.rows);
    return status;
}
