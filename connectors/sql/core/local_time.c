#include "sql/core/local_time.h"

#include <stdio.h>

enum {
    INCORRECT_VALUE = 1292 /* MariaDB's code, which the column's `write` provokes. */
};

/* With a required zone, the column's `write` accepts only a value whose local time is the same at
 * this offset. A trigger or an expression then sees the same values as in the server's zone. */
static const char USE_CURRENT_OFFSET[] = "SET @qbridge_zone = @@time_zone, @qbridge_required_zone "
                                         "= IF({is_required}, @@time_zone, NULL),"
                                         " time_zone = CONCAT(IF(NOW() < UTC_TIMESTAMP(), '', '+'),"
                                         " TIME_FORMAT(TIMEDIFF(NOW(), UTC_TIMESTAMP()), '%H:%i'))";
static const char RESTORE_ZONE[] = "SET time_zone = @qbridge_zone, @qbridge_required_zone = NULL";

static void add_file(sql_builder *builder, const char *name, const sql_var *vars,
                     const char *suffix)
{
    sql_add_template(builder, sql_get_dialect_file(builder->connection->dialect, name), vars);
    sql_add_text(builder, suffix);
}

void sql_add_instant_comparison(sql_builder *builder, const sql_column *column,
                                const char *comparison, qb_span cell)
{
    char value[sizeof "9999-99-99 99:99:99.999999"] = "";
    if (cell.data)
        snprintf(value, sizeof value, "%.*s", (int)qb_min(cell.size, sizeof value), cell.data);
    /* Only digits and separators may become SQL. The zero timestamp is in no zone. */
    if (cell.size == 0 || strspn(value, "0123456789-: .") != cell.size ||
        qb_span_starts_with(cell, "0000")) {
        qb_buffer_printf(&builder->text, "%s %s ", column->quoted, comparison);
        sql_add_param(builder, nullptr, (sql_param){cell, SQL_AS_TEXT});
        return;
    }
    const sql_var *vars =
        SQL_VARS({"column", column->quoted}, {"operator", comparison}, {"value", value});
    sql_add_text(builder, "(");
    if (comparison[0] != '<')
        add_file(builder, "instant_lower_bound.sql", vars, " AND ");
    if (comparison[0] != '>')
        add_file(builder, "instant_upper_bound.sql", vars, " AND ");
    add_file(builder, "instant_comparison.sql", vars, ")");
}

bool sql_is_local_time_error(const sql_session *session, const sql_table *table, qbr_status status)
{
    return status == QBR_ITEM && table->has_local_time &&
           session->connection->native_code == INCORRECT_VALUE;
}

qbr_status sql_run_row_write(sql_session *session, const sql_table *table, sql_statement *statement,
                             qbr_error *error)
{
    const bool is_zone_required = table->has_triggers || table->has_derived_column;
    qbr_status status = sql_run_statements(session, statement, 1, error);
    if (!sql_is_local_time_error(session, table, status))
        return status;
    if (sql_execute_template(session, USE_CURRENT_OFFSET,
                             SQL_VARS({"is_required", is_zone_required ? "TRUE" : "FALSE"}),
                             nullptr, error) != QBR_OK)
        return error->status;
    status = sql_run_statements(session, statement, 1, error);
    if (is_zone_required && sql_is_local_time_error(session, table, status) &&
        strstr(error->message, "'UTC "))
        qb_error_add_prefix(error,
                            "a TIMESTAMP is out of range, or is in an hour that the server's zone "
                            "repeats, where a trigger or a generated column would see another "
                            "local time; a session in UTC can write the value");
    qbr_error restore_error;
    if (sql_execute_template(session, RESTORE_ZONE, nullptr, nullptr, &restore_error) == QBR_OK)
        return status;
    *error = restore_error;
    return sql_fail_connection_lost(session->connection, error);
}
