#include "sql/replica/binding.h"

#include "sql/core/system_table.h"

#define FORMAT "1"
#define COLUMNS                                                                                    \
    "format_version, source_connector, source_database, source_schema, source_table, lineage"

enum {
    COLUMN_FORMAT,
    COLUMN_CONNECTOR,
    COLUMN_DATABASE,
    COLUMN_SCHEMA,
    COLUMN_TABLE,
    COLUMN_LINEAGE
};

static const sql_system_table BINDING_TABLE = {SQL_BINDING_TABLE, "binding.sql",
                                               .ignores_search_path = true};

static qbr_status create_table(sql_session *session, const char *quoted_schema,
                               const char **binding_table, qbr_error *error)
{
    const char *grant = sql_get_dialect_file(session->dialect, "replica/grant_binding.sql");
    if (sql_system_table_find(session, &BINDING_TABLE, quoted_schema, true, binding_table, error) !=
        QBR_OK)
        return error->status;
    return grant ? sql_execute_template(session, grant, SQL_VARS({"table", *binding_table}),
                                        nullptr, error)
                 : QBR_OK;
}

qbr_status sql_binding_find_table(sql_session *session, const char *quoted_schema, bool create,
                                  const char **binding_table, qbr_error *error)
{
    *binding_table = nullptr;
    const qbr_status status =
        sql_system_table_find(session, &BINDING_TABLE, quoted_schema, false, binding_table, error);
    if (status != QBR_FAILED || error->cause != QBR_CAUSE_NOT_FOUND)
        return status;
    return create ? create_table(session, quoted_schema, binding_table, error) : QBR_OK;
}

/* Adds the table's name to a database error, and the GRANT for @p privileges as its hint. */
static qbr_status explain_failure(const sql_session *session, const char *binding_table,
                                  const char *privileges, qbr_error *error)
{
    if (error->status == QBR_TRANSIENT)
        return QBR_TRANSIENT;
    qb_error_add_prefix(error, "cannot use table %s", binding_table);
    if (session->user)
        qb_error_set_hint(error, "have the table's owner run: GRANT %s ON %s TO %s;", privileges,
                          binding_table, session->user);
    return qb_error_set_status(error, QBR_FAILED);
}

qbr_status sql_binding_read(sql_session *session, const char *binding_table,
                            const char *target_table, sql_binding *out, qb_arena *arena,
                            qbr_error *error)
{
    sql_rows rows = {.arena = arena};
    *out = (sql_binding){0};
    if (!binding_table)
        return QBR_OK;
    const qbr_status status = sql_execute_template(
        session, "SELECT " COLUMNS " FROM {table} WHERE target_table = {:target}",
        SQL_VARS({"table", binding_table}, {"target", target_table}),
        &(sql_statement){.on_row = sql_collect_row, .context = &rows, .is_reused = true}, error);
    const bool is_out_of_memory = rows.cells.failed || arena->failed;
    const qb_span format = qb_span_from_text(sql_get_cell(&rows, 0, COLUMN_FORMAT));
    *out = (sql_binding){
        .exists = rows.count > 0,
        .source = {.connector = qb_span_from_text(sql_get_cell(&rows, 0, COLUMN_CONNECTOR)),
                   .database_id = qb_span_from_text(sql_get_cell(&rows, 0, COLUMN_DATABASE)),
                   .schema = qb_span_from_text(sql_get_cell(&rows, 0, COLUMN_SCHEMA)),
                   .table = qb_span_from_text(sql_get_cell(&rows, 0, COLUMN_TABLE)),
                   .lineage = qb_span_from_text(sql_get_cell(&rows, 0, COLUMN_LINEAGE))}};
    QB_VECTOR_FREE(&rows.cells);
    if (status != QBR_OK)
        return explain_failure(session, binding_table, "SELECT", error);
    if (is_out_of_memory)
        return qb_fail_memory(error);
    if (out->exists && !qb_span_equal_text(format, FORMAT))
        return sql_system_table_fail_format(binding_table, format, FORMAT, error);
    return QBR_OK;
}

qbr_status sql_binding_read_in_schema(sql_session *session, const char *schema,
                                      const char *target_table, sql_binding *out, qb_arena *arena,
                                      qbr_error *error)
{
    sql_rows rows = {.arena = arena};
    qbr_status status = sql_execute_template(
        session, sql_get_dialect_file(session->dialect, "replica/find_binding.sql"),
        SQL_VARS({"schema", schema}),
        &(sql_statement){.on_row = sql_collect_row, .context = &rows, .is_reused = true}, error);
    if (status == QBR_OK && (rows.cells.failed || arena->failed))
        status = qb_fail_memory(error);
    if (status == QBR_OK)
        status =
            sql_binding_read(session, sql_get_cell(&rows, 0, 0), target_table, out, arena, error);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sql_binding_verify(sql_session *session, const char *binding_table,
                              const char *target_table, const sql_binding *expected,
                              qbr_error *error)
{
    qb_arena arena = {0};
    sql_binding stored;
    qbr_status status =
        sql_binding_read(session, binding_table, target_table, &stored, &arena, error);
    if (status == QBR_OK && !sql_binding_equals(&stored, expected))
        status = qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                            "the binding of table \"%s\" has changed", target_table);
    qb_arena_free(&arena);
    return status;
}

static qbr_status write_row(sql_session *session, const char *binding_table,
                            const char *target_table, bool replaces_row,
                            const qb_change_source *source, qbr_error *error)
{
    const sql_var *vars = SQL_VARS(
        {"table", binding_table}, {"target", target_table}, {"connector", source->connector.data},
        {"database", source->database_id.data}, {"schema", source->schema.data},
        {"source_table", source->table.data}, {"lineage", source->lineage.data});
    /* An insert for a new binding fails on the primary key if another job has stored one. */
    if ((replaces_row &&
         sql_execute_template(session, "DELETE FROM {table} WHERE target_table = {:target}", vars,
                              nullptr, error) != QBR_OK) ||
        sql_execute_template(session,
                             "INSERT INTO {table} (target_table, " COLUMNS
                             ") VALUES ({:target}, " FORMAT
                             ", {:connector}, {:database}, {:schema}, {:source_table}, {:lineage})",
                             vars, nullptr, error) != QBR_OK)
        return explain_failure(session, binding_table, "SELECT, INSERT, DELETE", error);
    return QBR_OK;
}

qbr_status sql_binding_replace(sql_session *session, const char *binding_table,
                               const char *target_table, const sql_binding *expected,
                               const sql_binding *replacement, qbr_error *error)
{
    qbr_error recheck_error;
    qbr_status status = sql_begin_transaction(session, nullptr, false, error);
    if (status == QBR_OK)
        status = sql_binding_verify(session, binding_table, target_table, expected, error);
    if (status == QBR_OK)
        status = write_row(session, binding_table, target_table, expected->exists,
                           &replacement->source, error);
    if (status == QBR_OK)
        status = sql_commit_transaction(session, error);
    sql_rollback_transaction(session);
    /* Another worker or job may have stored the same binding first, or a different one. */
    if (status == QBR_OK || sql_binding_verify(session, binding_table, target_table, replacement,
                                               &recheck_error) == QBR_OK)
        return QBR_OK;
    if (sql_binding_verify(session, binding_table, target_table, expected, &recheck_error) ==
        QBR_TRANSIENT)
        *error = recheck_error;
    return error->status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : error->status;
}

bool sql_binding_accepts(const sql_binding *binding, const qb_change_source *source)
{
    const qb_span database_id = binding->source.database_id;
    return !binding->exists || (qb_change_source_names_equal(&binding->source, source) &&
                                (database_id.size == 0 || source->database_id.size == 0 ||
                                 qb_span_equal(database_id, source->database_id)));
}

static void merge_member(qb_span *member, qb_span value, qb_arena *arena)
{
    if (value.size > 0 && !qb_span_equal(*member, value))
        *member = qb_arena_copy(arena, value);
}

void sql_binding_merge(sql_binding *binding, const qb_change_source *source, qb_arena *arena)
{
    binding->exists = true;
    merge_member(&binding->source.connector, source->connector, arena);
    merge_member(&binding->source.database_id, source->database_id, arena);
    merge_member(&binding->source.schema, source->schema, arena);
    merge_member(&binding->source.table, source->table, arena);
    merge_member(&binding->source.lineage, source->lineage, arena);
}

bool sql_binding_equals(const sql_binding *first, const sql_binding *second)
{
    return first->exists == second->exists &&
           qb_change_source_names_equal(&first->source, &second->source) &&
           qb_span_equal(first->source.database_id, second->source.database_id) &&
           qb_span_equal(first->source.lineage, second->source.lineage);
}
