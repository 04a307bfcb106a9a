#include "sql/replica/privileges.h"

enum {
    TABLE_ACCESS_DENIED = 1142, /* MariaDB's codes. */
    COLUMN_ACCESS_DENIED = 1143
};

/* Returns a column that an update can set, preferably outside the key. */
static const char *find_writable_column(const sql_table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (!table->sql[i].in_key && !table->columns[i].is_generated)
            return table->sql[i].quoted;
    return table->sql[table->key[0]].quoted;
}

/* MariaDB's catalog omits the privileges of a role, so each kind of statement is tried. */
static qbr_status explain_statements(sql_session *session, const sql_table *table, sql_rows *rows,
                                     qb_buffer *missing, qbr_error *error)
{
    static const sql_var probes[] = {
        {"SELECT", "EXPLAIN SELECT {column} FROM {table} WHERE 0"},
        {"INSERT", "EXPLAIN INSERT INTO {table} ({column}) VALUES (NULL)"},
        {"UPDATE", "EXPLAIN UPDATE {table} SET {column} = NULL WHERE 0"},
        {"DELETE", "EXPLAIN DELETE FROM {table} WHERE 0"}};
    const sql_var *vars =
        SQL_VARS({"table", table->quoted}, {"column", find_writable_column(table)});
    for (size_t i = 0; i < QB_COUNT(probes); i++) {
        const qbr_status status = sql_fetch_rows(session, probes[i].value, vars, rows, error);
        const int code = session->connection->native_code;
        if (status == QBR_TRANSIENT)
            return status;
        if (status != QBR_OK && (code == TABLE_ACCESS_DENIED || code == COLUMN_ACCESS_DENIED))
            qb_buffer_printf(missing, "%s%s", missing->size > 0 ? ", " : "", probes[i].name);
    }
    return QBR_OK;
}

qbr_status sql_find_missing_privileges(sql_session *session, const sql_table *table,
                                       const char **missing, qb_arena *arena, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "replica/privileges.sql");
    sql_rows rows = {.arena = arena};
    qbr_status status = QBR_OK;
    *missing = nullptr;
    if (query) {
        status = sql_fetch_rows(session, query, SQL_VARS({"id", table->id}), &rows, error);
        *missing = sql_get_cell(&rows, 0, 0);
    } else if (session->dialect == &sql_mariadb || session->dialect == &sql_mysql) {
        qb_buffer list = {0};
        status = explain_statements(session, table, &rows, &list, error);
        const char *text = qb_arena_take_text(arena, &list);
        *missing = *text ? text : nullptr;
    }
    QB_VECTOR_FREE(&rows.cells);
    return status;
}
