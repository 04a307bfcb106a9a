#include "sql/sink/insert.h"

#include "message/row.h"
#include "sql/core/local_time.h"
#include "sql/sink/partial_row.h"
#include "sql/sink/read_back.h"
#include "sql/sink/sequence.h"

enum {
    MAX_VALUES_ROWS = 128,      /* In one statement. */
    MAX_ARRAY_BYTES = 64 << 10, /* For larger arrays the server maps new memory each time. */
    MAX_STATEMENT_BYTES = 1 << 20
};

static void add_target(const sql_inserter *inserter, sql_builder *builder,
                       const sql_column_set *column_set)
{
    sql_add_text(builder, inserter->table->quoted);
    for (size_t i = 0; i < column_set->count; i++) {
        sql_add_text(builder, i > 0 ? ", " : " (");
        sql_add_text(builder, inserter->table->sql[column_set->columns[i]].quoted);
    }
    sql_add_text(builder, column_set->count > 0 ? ")" : "");
}

static void add_values(sql_builder *builder, const sql_table *table, const sql_row *rows,
                       size_t count, bool is_compared)
{
    const sql_column_set *column_set = rows[0].column_set;
    for (size_t row = 0; row < count; row++) {
        sql_add_text(builder, row > 0 ? ", (" : " VALUES (");
        for (size_t i = 0; i < column_set->count; i++) {
            sql_add_text(builder, i > 0 ? ", " : "");
            (is_compared ? sql_add_compared_value : sql_add_value)(
                builder, &table->sql[column_set->columns[i]], rows[row].cells[i]);
        }
        sql_add_text(builder, ")");
    }
}

/* Passes one array parameter for each column, so that any number of rows has the same plan. */
static void add_arrays(sql_inserter *inserter, sql_builder *builder, const sql_table *table,
                       const sql_row *rows, size_t count)
{
    const sql_column_set *column_set = rows[0].column_set;
    qb_buffer *array = &inserter->scratch;
    for (size_t i = 0; i < column_set->count; i++)
        qb_buffer_printf(&builder->text, "%sCAST(c%zu AS %s)", i > 0 ? ", " : " SELECT ", i,
                         table->sql[column_set->columns[i]].type);
    for (size_t i = 0; i < column_set->count; i++) {
        array->size = 0;
        for (size_t row = 0; row < count; row++) {
            qb_buffer_add_char(array, row > 0 ? ',' : '{');
            if (rows[row].cells[i].data)
                qb_array_add_element(array, rows[row].cells[i]);
            else
                qb_buffer_add_text(array, "NULL");
        }
        qb_buffer_add_char(array, '}');
        sql_add_text(builder, i > 0 ? ", " : " FROM (SELECT ");
        const sql_column *column = &table->sql[column_set->columns[i]];
        sql_add_param(
            builder, "unnest(CAST({value}",
            (sql_param){qb_arena_copy(&inserter->arena, qb_buffer_get_span(array)), SQL_AS_TEXT});
        qb_buffer_printf(&builder->text, " AS %s[])) AS c%zu",
                         column->is_scalar ? column->type : "text", i);
    }
    sql_add_text(builder, ") given");
    builder->text.failed |= array->failed || inserter->arena.failed;
}

void sql_add_rows(sql_inserter *inserter, sql_builder *builder, const sql_table *table,
                  const sql_row *rows, size_t count, bool is_compared)
{
    if (inserter->session->dialect->has_unnest && (count > 1 || is_compared))
        add_arrays(inserter, builder, table, rows, count);
    else
        add_values(builder, table, rows, count, is_compared);
}

bool sql_update_assigns_key_column(const sql_inserter *inserter, size_t column_index)
{
    const qb_kind kind = inserter->table->columns[column_index].kind;
    return inserter->table->sql[column_index].collation ||
           (inserter->assigns_text_keys &&
            (kind == QB_TEXT || kind == QB_ANY || kind == QB_LITERAL || kind == QB_ARRAY));
}

/* Appends the conflict clause, and returns the effect that @p row_count rows must then have. */
static sql_effect add_conflict_clause(const sql_inserter *inserter, sql_builder *builder,
                                      const sql_column_set *column_set, size_t row_count)
{
    const sql_dialect *dialect = inserter->session->dialect;
    const sql_table *table = inserter->table;
    sql_builder *key = &inserter->session->builder;
    sql_builder_reset(key, inserter->session->connection);
    sql_add_key(key, table);
    const sql_var *vars =
        SQL_VARS({"key", qb_buffer_get_text(&key->text)},
                 {"first", table->sql[table->key_count ? table->key[0] : 0].quoted});
    if (inserter->conflict == SQL_CONFLICT_DISCARD) {
        sql_add_template(builder, dialect->on_conflict_discard, vars);
        return sql_expect_at_most(SQL_INSERT_ROWS, row_count);
    }
    bool has_assignment = false;
    /* A trigger can suppress a row, which is detectable only if every other row counts as changed.
     * So with nothing else to assign, the key is assigned to itself. */
    for (int assigns_keys = 0; assigns_keys <= table->has_filling_trigger && !has_assignment;
         assigns_keys++) {
        for (size_t i = 0; i < column_set->count; i++) {
            const sql_column *column = &table->sql[column_set->columns[i]];
            if (column->is_immutable ||
                (column->in_key != assigns_keys &&
                 !sql_update_assigns_key_column(inserter, column_set->columns[i])))
                continue;
            sql_add_template(builder, has_assignment ? ", " : dialect->on_conflict_update, vars);
            sql_add_template(builder, dialect->assign_new, SQL_VARS({"column", column->quoted}));
            has_assignment = true;
        }
    }
    if (!has_assignment)
        sql_add_template(builder, dialect->on_conflict_keep, vars);
    /* MariaDB counts an unchanged row as 0, an updated row as 2, and a history row as 1 more.
     * Nothing can suppress a row there without an error. */
    if (dialect->conflicts_on_any_key)
        return sql_expect_at_most(SQL_INSERT_ROWS, 3 * row_count);
    return (has_assignment && !table->reads_back_rows ? sql_expect_exactly : sql_expect_at_most)(
        SQL_INSERT_ROWS, row_count);
}

/* The statement needs the ALTER permission, and so is only sent for rows that have an identity
 * value. */
static void set_identity_insert(sql_inserter *inserter, const sql_column_set *column_set,
                                const char *setting)
{
    const char *statement = inserter->session->dialect->identity_insert;
    for (size_t i = 0; statement && i < column_set->count; i++)
        if (inserter->table->sql[column_set->columns[i]].is_immutable)
            sql_defer_statement(inserter->session, statement,
                                SQL_VARS({"table", inserter->table->quoted}, {"on", setting}));
}

/* Returns how many rows the last statement inserted before failing. */
static size_t count_inserted_rows(const sql_inserter *inserter)
{
    int64_t count = 0;
    qbr_error ignored; /* The count is only a hint. */
    (void)sql_execute_template(
        inserter->session, inserter->session->dialect->count_inserted, nullptr,
        &(sql_statement){.on_row = sql_on_integer_row, .context = &count}, &ignored);
    return (size_t)count;
}

/* Checks the effect of @p statement, an INSERT ... RETURNING, by the number of returned rows. */
static qbr_status check_returned_rows(const sql_inserter *inserter, sql_statement *statement,
                                      qbr_error *error)
{
    statement->affected_rows = (int64_t)inserter->returned_rows->count;
    if (inserter->returned_rows->cells.failed)
        return qb_fail_memory(error);
    return sql_check_effect(inserter->returning_effect, statement->affected_rows, error);
}

static qbr_status flush_queue(sql_inserter *inserter, qbr_error *error)
{
    const size_t queued_count = inserter->queued_count;
    inserter->queued_count = 0;
    qbr_status status =
        queued_count == 1 && inserter->row_ranges[0].count == 1
            ? sql_run_row_write(inserter->session, inserter->table, inserter->statements, error)
            : sql_run_statements(inserter->session, inserter->statements, queued_count, error);
    qb_arena_clear(&inserter->arena);
    for (size_t i = 0; i < queued_count; i++) {
        if (inserter->statements[i].failed && inserter->row_ranges[i].count == 1)
            inserter->failed_index_hint = inserter->row_ranges[i].first->item_index;
        const size_t inserted_count = inserter->locates_failed_row &&
                                              inserter->statements[i].failed &&
                                              inserter->row_ranges[i].count > 1
                                          ? count_inserted_rows(inserter)
                                          : 0;
        if (inserted_count > 0 && inserted_count < inserter->row_ranges[i].count)
            inserter->failed_index_hint = inserter->row_ranges[i].first[inserted_count].item_index;
        if (inserter->returned_rows && status == QBR_OK)
            status = check_returned_rows(inserter, &inserter->statements[i], error);
        if (inserter->conflict == SQL_CONFLICT_DISCARD)
            inserter->discarded_count += inserter->row_ranges[i].count -
                                         qb_min(inserter->row_ranges[i].count,
                                                (size_t)inserter->statements[i].affected_rows);
    }
    return status;
}

static void add_insert(sql_inserter *inserter, sql_builder *builder, const sql_row *rows,
                       size_t count)
{
    const sql_dialect *dialect = inserter->session->dialect;
    sql_builder_reset(builder, inserter->session->connection);
    if (inserter->locates_failed_row)
        sql_add_text(builder, dialect->insert_until_error);
    else
        sql_add_verb(builder, inserter->table, SQL_INSERT_ROWS);
    sql_add_text(builder, " INTO ");
    add_target(inserter, builder, rows[0].column_set);
    if (rows[0].column_set->count == 0) {
        sql_add_text(builder, dialect->insert_defaults);
        return;
    }
    sql_add_text(builder, dialect->override_identity ? dialect->override_identity : "");
    sql_add_rows(inserter, builder, inserter->table, rows, count, false);
}

static qbr_status queue_insert(sql_inserter *inserter, const sql_row *rows, size_t count,
                               qbr_error *error)
{
    const size_t slot = inserter->queued_count++;
    sql_builder *builder = &inserter->builders[slot];
    add_insert(inserter, builder, rows, count);
    inserter->row_ranges[slot].first = rows;
    inserter->row_ranges[slot].count = count;
    const sql_effect effect =
        inserter->uses_conflict_clause
            ? add_conflict_clause(inserter, builder, rows[0].column_set, count)
            : sql_expect_exactly(SQL_INSERT_ROWS, count);
    inserter->statements[slot] = (sql_statement){.is_reused = true, .effect = effect};
    if (inserter->returned_rows) {
        sql_add_expected_columns(builder, " RETURNING ", inserter->table, rows);
        /* Drivers give no count with a result, so check_returned_rows() checks the effect. */
        inserter->returning_effect = effect;
        inserter->statements[slot] =
            (sql_statement){.on_row = sql_collect_row, .context = inserter->returned_rows};
    }
    if (sql_builder_finish(builder, &inserter->statements[slot], error) != QBR_OK)
        return error->status;
    if (!inserter->session->dialect->identity_insert)
        return inserter->queued_count == SQL_MAX_QUEUED ? flush_queue(inserter, error) : QBR_OK;
    qbr_error ignored; /* Fails only if the session is lost, which resets the setting. */
    set_identity_insert(inserter, rows[0].column_set, "ON");
    const qbr_status status = flush_queue(inserter, error);
    set_identity_insert(inserter, rows[0].column_set, "OFF");
    (void)sql_run_statements(inserter->session, nullptr, 0, &ignored);
    return status;
}

/* With VALUES the result is a power of two, so that few distinct statements are prepared. */
static size_t count_statement_rows(const sql_inserter *inserter, const sql_row *rows,
                                   size_t available)
{
    const sql_dialect *dialect = inserter->session->dialect;
    const size_t width = rows[0].column_set->count;
    size_t count = 1;
    if (width == 0 || !dialect->has_multirow_values)
        return 1;
    if (!dialect->has_unnest)
        available = qb_min(qb_min(available, MAX_VALUES_ROWS), dialect->max_params / width);
    for (size_t row = 0, bytes = 0; row < available; row++) {
        for (size_t i = 0; i < width; i++)
            bytes += rows[row].cells[i].size;
        if (bytes > (dialect->has_unnest ? MAX_ARRAY_BYTES : MAX_STATEMENT_BYTES))
            break;
        if (dialect->has_unnest || row + 1 == count * 2)
            count = row + 1;
    }
    return count;
}

static qbr_status load_rows(sql_inserter *inserter, const sql_row *rows, size_t count,
                            qbr_error *error)
{
    sql_connection *connection = inserter->session->connection;
    sql_statement first_insert = {0};
    if (flush_queue(inserter, error) != QBR_OK)
        return error->status;
    sql_builder *target = &inserter->builders[0];
    sql_builder_reset(target, connection);
    add_target(inserter, target, rows[0].column_set);
    add_insert(inserter, &inserter->builders[1], rows, 1);
    inserter->row_cells.count = 0;
    for (size_t i = 0; i < count; i++)
        QB_VECTOR_ADD(&inserter->row_cells, rows[i].cells);
    sql_bulk_load request = {.target = qb_buffer_get_text(&target->text),
                             .first_insert = &first_insert,
                             .rows = inserter->row_cells.items,
                             .row_count = count,
                             .failed_row_index = SIZE_MAX};
    if (inserter->row_cells.failed || target->text.failed ||
        sql_builder_finish(&inserter->builders[1], &first_insert, error) != QBR_OK)
        return qb_fail_memory(error);
    const qbr_status status = sql_run_load(inserter->session, &request, error);
    if (request.failed_row_index < count)
        inserter->failed_index_hint = rows[request.failed_row_index].item_index;
    return status;
}

static qbr_status insert_one_by_one(sql_inserter *inserter, const sql_row *rows, size_t count,
                                    qbr_error *error)
{
    const qb_column *missing_column = sql_find_missing_column(inserter->table, rows[0].column_set);
    qbr_status status = inserter->queued_count > 0 ? flush_queue(inserter, error) : QBR_OK;
    for (size_t i = 0; i < count && status == QBR_OK; i++) {
        bool found = false;
        status = sql_resolve_conflict(inserter, &rows[i], &found, error);
        if (status == QBR_OK && !found && missing_column)
            status = qb_fail_missing_value(missing_column, error);
        if (status == QBR_OK && !found &&
            (status = queue_insert(inserter, &rows[i], 1, error)) == QBR_OK)
            status = flush_queue(inserter, error);
        inserter->discarded_count += found && inserter->conflict == SQL_CONFLICT_DISCARD;
        inserter->failed_index_hint = rows[i].item_index;
    }
    return status;
}

/* Like queue_insert(). Only a single-row statement can write every instant: see
 * sql_run_row_write(). */
static qbr_status insert_local_times(sql_inserter *inserter, const sql_row *rows, size_t row_count,
                                     qbr_error *error)
{
    const size_t discarded_before = inserter->discarded_count;
    qbr_status status = queue_insert(inserter, rows, row_count, error);
    if (status == QBR_OK)
        status = flush_queue(inserter, error);
    if (row_count == 1 || !sql_is_local_time_error(inserter->session, inserter->table, status))
        return status;
    inserter->discarded_count = discarded_before;
    for (size_t i = 0; i < row_count; i++)
        if (queue_insert(inserter, &rows[i], 1, error) != QBR_OK ||
            flush_queue(inserter, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

/* Whether each row's key has to be looked up, since the dialect's conflict clause is not safe. */
static bool needs_lookup(const sql_inserter *inserter)
{
    const sql_dialect *dialect = inserter->session->dialect;
    if (inserter->conflict == SQL_CONFLICT_REJECT)
        return false;
    if (!dialect->on_conflict_update)
        return true;
    if (inserter->conflict == SQL_CONFLICT_DISCARD)
        return inserter->table->discards_by_lookup;
    /* An upsert that fires on another unique key would overwrite some other row. */
    return inserter->table->updates_by_lookup ||
           (dialect->conflicts_on_any_key && inserter->table->has_other_keys);
}

static bool needs_update_first(const sql_inserter *inserter, const sql_column_set *column_set)
{
    const sql_table *table = inserter->table;
    return inserter->update_first != SQL_UPDATE_FIRST_NEVER && sql_is_partial(table, column_set) &&
           (inserter->update_first == SQL_UPDATE_FIRST_ALWAYS || table->has_filling_trigger ||
            sql_find_missing_column(table, column_set));
}

/* A key from a sequence that lags behind its table would collide with some unrelated row. */
static qbr_status choose_conflict_clause(sql_inserter *inserter, const sql_column_set *column_set,
                                         qbr_error *error)
{
    const sql_table *table = inserter->table;
    inserter->uses_conflict_clause = inserter->conflict != SQL_CONFLICT_REJECT &&
                                     !needs_lookup(inserter) && column_set->count > 0;
    const sql_key_origin origin = sql_get_key_origin(table, column_set);
    if (!inserter->uses_conflict_clause || origin == SQL_KEY_FROM_ROW)
        return QBR_OK;
    if (origin == SQL_KEY_FROM_SEQUENCE && inserter->conflict == SQL_CONFLICT_DISCARD &&
        table->has_other_keys)
        return sql_advance_key_sequences(inserter->session, table, error);
    inserter->uses_conflict_clause = false;
    return QBR_OK;
}

/* Inserts or queues @p rows, which have one column set. */
static qbr_status insert_row_group(sql_inserter *inserter, const sql_row *rows, size_t row_count,
                                   qbr_error *error)
{
    const size_t min_load_rows = inserter->session->connection->min_load_rows;
    const sql_table *table = inserter->table;
    const sql_column_set *column_set = rows[0].column_set;
    qbr_status status = choose_conflict_clause(inserter, column_set, error);
    if (status != QBR_OK)
        return status;
    if (needs_lookup(inserter) || needs_update_first(inserter, column_set)) {
        status = insert_one_by_one(inserter, rows, row_count, error);
    } else if (min_load_rows > 0 && row_count >= min_load_rows && table->supports_bulk_load &&
               !inserter->uses_conflict_clause && column_set->count > 0 &&
               !inserter->returned_rows) {
        status = load_rows(inserter, rows, row_count, error);
    } else {
        for (size_t offset = 0, chunk_size = 0; offset < row_count && status == QBR_OK;
             offset += chunk_size) {
            chunk_size = count_statement_rows(inserter, &rows[offset], row_count - offset);
            status = (table->has_local_time ? insert_local_times : queue_insert)(
                inserter, &rows[offset], chunk_size, error);
        }
    }
    if (status != QBR_OK || !sql_has_sequence_value(table, column_set))
        return status;
    /* Advance sequences after the insert, since a sequence would keep the value of a failed row. */
    return flush_queue(inserter, error) == QBR_OK
               ? sql_advance_sequences(inserter->session, table, rows, row_count, error)
               : error->status;
}

/* Writes @p row, which has expected cells, and compares them with what the table then holds. */
static qbr_status insert_and_read_back(sql_inserter *inserter, const sql_row *row, qbr_error *error)
{
    if (flush_queue(inserter, error) != QBR_OK)
        return error->status;
    qb_arena arena = {0};
    sql_rows stored = {.arena = &arena};
    const size_t discarded_before = inserter->discarded_count;
    const qb_span *key = sql_row_get_key(inserter->table, row, &arena);
    inserter->returned_rows =
        !key && inserter->session->dialect->has_insert_returning ? &stored : nullptr;
    qbr_status status = insert_row_group(inserter, row, 1, error);
    if (status == QBR_OK)
        status = flush_queue(inserter, error);
    inserter->returned_rows = nullptr;
    /* Without a conflict clause, a row that is not returned was suppressed. */
    const bool is_discarded = inserter->discarded_count > discarded_before &&
                              (key != nullptr || inserter->uses_conflict_clause);
    if (status == QBR_OK && key && !is_discarded)
        status = sql_select_expected_columns(inserter, row, key, &stored, error);
    if (status == QBR_OK && !is_discarded)
        status = sql_check_expected_cells(inserter->table, row, &stored, error);
    if (status != QBR_OK)
        inserter->failed_index_hint = row->item_index;
    QB_VECTOR_FREE(&stored.cells);
    qb_arena_free(&arena);
    return status;
}

/* Whether @p state is CASE_NOT_FOUND, or in a class that neither PostgreSQL nor ODBC defines. */
static bool is_raised_by_function(const char *state)
{
    return strcmp(state, "20000") == 0 || (state[0] && !strchr("0123457FHISX", state[0]));
}

/* PostgreSQL reports a row that a policy rejects as a missing privilege, and a malformed tsquery or
 * jsonpath as a syntax error. */
static qbr_status classify_row_error(const sql_inserter *inserter, qbr_error *error)
{
    const char *state = inserter->session->connection->state;
    const bool is_policy_violation = inserter->table->has_row_security &&
                                     strcmp(state, "42501") == 0 &&
                                     strstr(error->message, "row-level security");
    const bool is_malformed = inserter->table->has_parsed_type && strcmp(state, "42601") == 0;
    const bool is_raised = inserter->table->has_triggers && is_raised_by_function(state);
    return qb_error_set_status(
        error, is_policy_violation || is_malformed || is_raised ? QBR_ITEM : QBR_FAILED);
}

qbr_status sql_insert_rows(sql_inserter *inserter, const sql_row *rows, size_t count,
                           qbr_error *error)
{
    qbr_status status = QBR_OK;
    const bool may_defer = inserter->may_defer;
    inserter->may_defer = false;
    qb_arena_clear(&inserter->arena);
    inserter->queued_count = inserter->discarded_count = 0;
    inserter->failed_index_hint = SIZE_MAX;
    for (size_t start = 0, end = 0; start < count && status == QBR_OK; start = end) {
        while (end < count && rows[end].column_set == rows[start].column_set && !rows[end].expected)
            end++;
        status = end > start ? insert_row_group(inserter, &rows[start], end - start, error)
                             : insert_and_read_back(inserter, &rows[end++], error);
    }
    inserter->may_defer =
        may_defer && status == QBR_OK && inserter->queued_count == 1 &&
        inserter->row_ranges[0].count == count &&
        sql_defer_change(inserter->session, &inserter->builders[0], inserter->statements[0].effect);
    if (status == QBR_OK && !inserter->may_defer)
        status = flush_queue(inserter, error);
    return status == QBR_FAILED ? classify_row_error(inserter, error) : status;
}

/* Moves the cells of @p stored, which has every column, to @p out, and checks those that @p row
 * expects. */
static qbr_status take_stored_cells(const sql_table *table, const sql_row *row, sql_rows *stored,
                                    qb_span *out, qbr_error *error)
{
    if (stored->count != 1)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                          "a row of table \"%s\" has children, but the database does not return "
                          "the key that it generates or changes",
                          table->name);
    memcpy(out, stored->cells.items, table->column_count * sizeof *out);
    stored->cells.count = 0;
    for (size_t i = 0; row->expected && i < table->column_count; i++)
        if (row->expected[i].data)
            stored->cells.items[stored->cells.count++] = out[i];
    return row->expected ? sql_check_expected_cells(table, row, stored, error) : QBR_OK;
}

/* Inserts @p row, and if the dialect allows, returns its expected columns in @p stored. */
static qbr_status insert_returning(sql_inserter *inserter, const sql_row *row, sql_rows *stored,
                                   qbr_error *error)
{
    const sql_dialect *dialect = inserter->session->dialect;
    const sql_conflict_policy conflict = inserter->conflict;
    /* MariaDB's conflict clause would return the existing row. */
    const bool omits_clause = dialect->has_insert_returning && dialect->conflicts_on_any_key;
    inserter->returned_rows = dialect->has_insert_returning ? stored : nullptr;
    if (omits_clause || conflict == SQL_CONFLICT_UPDATE)
        inserter->conflict = SQL_CONFLICT_REJECT;
    qbr_status status = insert_row_group(inserter, row, 1, error);
    if (status == QBR_OK)
        status = flush_queue(inserter, error);
    inserter->returned_rows = nullptr;
    inserter->conflict = conflict;
    if (status == QBR_ITEM && error->cause == QBR_CAUSE_EXISTS && omits_clause &&
        conflict == SQL_CONFLICT_DISCARD && !inserter->table->has_triggers) {
        inserter->discarded_count = 1;
        return QBR_OK;
    }
    return status;
}

/* A trigger can change the key of a new row, so an existing row is looked up first, and not by a
 * conflict clause. */
static qbr_status store_and_select(sql_inserter *inserter, const sql_row *row, sql_rows *stored,
                                   qbr_error *error)
{
    const qb_span *key = sql_row_get_key(inserter->table, row, stored->arena);
    const bool has_returning = inserter->session->dialect->has_insert_returning;
    bool is_found = false;
    if (((inserter->conflict != SQL_CONFLICT_REJECT || !has_returning) &&
         sql_resolve_conflict(inserter, row, &is_found, error) != QBR_OK) ||
        (!is_found && insert_returning(inserter, row, stored, error) != QBR_OK))
        return error->status;
    if (is_found && inserter->conflict == SQL_CONFLICT_REJECT)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_EXISTS,
                          "the table already has a row with that key");
    if (is_found && inserter->conflict == SQL_CONFLICT_DISCARD)
        inserter->discarded_count = 1;
    return key && (is_found || !has_returning) && inserter->discarded_count == 0
               ? sql_select_expected_columns(inserter, row, key, stored, error)
               : QBR_OK;
}

qbr_status sql_insert_and_return(sql_inserter *inserter, const sql_row *row,
                                 const qb_span **stored_cells, qb_arena *arena, qbr_error *error)
{
    const sql_table *table = inserter->table;
    qb_span *cells = qb_arena_alloc_array(arena, table->column_count, sizeof *cells);
    sql_row selecting_row = *row;
    sql_rows stored = {.arena = arena};
    if (!cells)
        return qb_fail_memory(error);
    for (size_t i = 0; i < table->column_count; i++)
        cells[i] = qb_span_from_text("");
    *stored_cells = selecting_row.expected = cells;
    inserter->queued_count = inserter->discarded_count = 0;
    qbr_status status = store_and_select(inserter, &selecting_row, &stored, error);
    if (status == QBR_OK && inserter->discarded_count == 0)
        status = stored.cells.failed ? qb_fail_memory(error)
                                     : take_stored_cells(table, row, &stored, cells, error);
    inserter->failed_index_hint = row->item_index;
    QB_VECTOR_FREE(&stored.cells);
    return status == QBR_FAILED ? classify_row_error(inserter, error) : status;
}

void sql_inserter_free(sql_inserter *inserter)
{
    for (size_t i = 0; i < SQL_MAX_QUEUED; i++)
        sql_builder_free(&inserter->builders[i]);
    QB_VECTOR_FREE(&inserter->row_cells);
    qb_buffer_free(&inserter->scratch);
    qb_arena_free(&inserter->arena);
}
