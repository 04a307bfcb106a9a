#include "sql/sink/sequence.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    INTEGER_TEXT_SIZE = 24
};

/** The extremes of the values that a column's sequence could also produce. */
typedef struct value_range {
    const sql_column *column;
    int64_t lowest;
    int64_t highest;
} value_range;

static value_range make_empty_range(const sql_column *column)
{
    return (value_range){column, INT64_MAX, INT64_MIN};
}

static bool extend_range(void *context, const qb_span *cells, size_t cell_count)
{
    value_range *range = context;
    for (size_t i = 0; i < cell_count; i++) {
        if (!cells[i].data)
            continue;
        qb_span digits = qb_span_skip(cells[i], qb_span_starts_with(cells[i], "+") ? 1 : 0);
        int64_t value = 0;
        if (!qb_span_to_int(qb_span_split(&digits, '.'), &value) ||
            value < range->column->sequence_min || value > range->column->sequence_max)
            continue;
        range->lowest = value < range->lowest ? value : range->lowest;
        range->highest = value > range->highest ? value : range->highest;
    }
    return true;
}

bool sql_has_sequence_value(const sql_table *table, const sql_column_set *column_set)
{
    for (size_t i = 0; i < column_set->count; i++)
        if (table->sql[column_set->columns[i]].sequence)
            return true;
    return false;
}

static bool is_in_column_set(const sql_column_set *column_set, size_t column_index)
{
    for (size_t i = 0; i < column_set->count; i++)
        if (column_set->columns[i] == column_index)
            return true;
    return false;
}

sql_key_origin sql_get_key_origin(const sql_table *table, const sql_column_set *column_set)
{
    sql_key_origin origin = SQL_KEY_FROM_ROW;
    for (size_t i = 0; i < table->key_count; i++) {
        const sql_column *column = &table->sql[table->key[i]];
        if (is_in_column_set(column_set, table->key[i]))
            continue;
        if (column->has_unknown_sequence)
            return SQL_KEY_FROM_UNKNOWN_SEQUENCE;
        if (column->sequence)
            origin = SQL_KEY_FROM_SEQUENCE;
    }
    return origin;
}

static qbr_status fail_denied(const sql_session *session, const sql_column *column,
                              const char *privilege, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "this role may not advance sequence %s past the values %s%s, so later "
                  "rows would get the same values",
                  column->sequence, column->quoted ? "for column " : "of its source",
                  column->quoted ? column->quoted : "");
    qb_error_set_hint(error, "have the sequence's owner run: GRANT %s ON SEQUENCE %s TO %s",
                      privilege, column->sequence, session->user);
    return QBR_FAILED;
}

qbr_status sql_check_sequence_privilege(const sql_session *session, const sql_column *column,
                                        qbr_error *error)
{
    return column->is_sequence_denied ? fail_denied(session, column, "USAGE", error) : QBR_OK;
}

qbr_status sql_check_sequence_privileges(const sql_session *session, const sql_table *table,
                                         const sql_column_set *column_set, qbr_error *error)
{
    for (size_t i = 0; i < column_set->count; i++)
        if (sql_check_sequence_privilege(session, &table->sql[column_set->columns[i]], error) !=
            QBR_OK)
            return error->status;
    return QBR_OK;
}

static qbr_status advance_sequence(sql_session *session, const value_range *range, qbr_error *error)
{
    const char *lock = session->dialect->lock_sequence;
    char lowest[INTEGER_TEXT_SIZE];
    char highest[INTEGER_TEXT_SIZE];
    int64_t needs_privilege = 0;
    if (range->lowest > range->highest)
        return QBR_OK;
    snprintf(lowest, sizeof lowest, "%" PRId64, range->lowest);
    snprintf(highest, sizeof highest, "%" PRId64, range->highest);
    const sql_var *vars =
        SQL_VARS({"sequence", range->column->sequence}, {"lowest", lowest}, {"highest", highest});
    if (lock) {
        sql_defer_statement(session, "SAVEPOINT qbridge_sequence", nullptr);
        sql_defer_statement(session, lock, vars);
    }
    sql_defer_statement(session, sql_get_dialect_file(session->dialect, "advance_sequence.sql"),
                        vars);
    sql_set_deferred_output(session, &needs_privilege);
    /* The rollback releases the lock. A sequence keeps its new value through the rollback. */
    if (lock) {
        sql_defer_statement(session, "ROLLBACK TO SAVEPOINT qbridge_sequence", nullptr);
        sql_defer_statement(session, "RELEASE SAVEPOINT qbridge_sequence", nullptr);
    }
    const qbr_status status = sql_run_statements(session, nullptr, 0, error);
    if (status == QBR_OK)
        return needs_privilege ? fail_denied(session, range->column, "UPDATE", error) : QBR_OK;
    qb_error_add_prefix(error, "cannot advance sequence %s", range->column->sequence);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

qbr_status sql_advance_sequence(sql_session *session, const char *quoted, bool is_denied,
                                int64_t value, qbr_error *error)
{
    const sql_column column = {.sequence = quoted, .is_sequence_denied = is_denied};
    const qbr_status status = sql_check_sequence_privilege(session, &column, error);
    return status == QBR_OK
               ? advance_sequence(session, &(value_range){&column, value, value}, error)
               : status;
}

qbr_status sql_advance_sequences(sql_session *session, const sql_table *table, const sql_row *rows,
                                 size_t row_count, qbr_error *error)
{
    const sql_column_set *column_set = rows[0].column_set;
    qbr_status status = sql_check_sequence_privileges(session, table, column_set, error);
    for (size_t i = 0; i < column_set->count && status == QBR_OK; i++) {
        value_range range = make_empty_range(&table->sql[column_set->columns[i]]);
        for (size_t row = 0; range.column->sequence && row < row_count; row++)
            extend_range(&range, &rows[row].cells[i], 1);
        status = advance_sequence(session, &range, error);
    }
    return status;
}

qbr_status sql_advance_key_sequences(sql_session *session, const sql_table *table, qbr_error *error)
{
    for (size_t i = 0; i < table->key_count; i++) {
        value_range range = make_empty_range(&table->sql[table->key[i]]);
        if (range.column->sequence &&
            (sql_check_sequence_privilege(session, range.column, error) != QBR_OK ||
             sql_execute_template(
                 session, "SELECT MIN({column}), MAX({column}) FROM {table}",
                 SQL_VARS({"column", range.column->quoted}, {"table", table->quoted}),
                 &(sql_statement){.on_row = extend_range, .context = &range}, error) != QBR_OK ||
             advance_sequence(session, &range, error) != QBR_OK))
            return error->status;
    }
    return QBR_OK;
}
