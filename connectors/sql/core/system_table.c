#include "sql/core/system_table.h"

#include "sql/core/table.h"

/* Appends @p definition on one line, without comments, and with any @p schema before @p name. */
static void add_on_one_line(const char *definition, const char *schema, const char *name,
                            qb_buffer *out)
{
    for (const char *cursor = definition; *cursor; cursor++) {
        if (strncmp(cursor, "--", 2) == 0)
            cursor += strcspn(cursor, "\n");
        if (schema && strncmp(cursor, name, strlen(name)) == 0)
            qb_buffer_printf(out, "%s.", schema);
        if (*cursor != ' ' && *cursor != '\n')
            qb_buffer_add_char(out, *cursor);
        else if (out->size > 0 && !strchr(" (", out->data[out->size - 1]) && cursor[1] != ')' &&
                 cursor[1])
            qb_buffer_add_char(out, ' ');
    }
}

/* Like add_on_one_line(), without the final semicolon, which some databases reject. */
static const char *format_statement(const char *definition, const char *schema, const char *name,
                                    qb_buffer *out)
{
    add_on_one_line(definition, schema, name, out);
    if (out->size > 0 && out->data[out->size - 1] == ';')
        out->size--;
    return qb_buffer_get_text(out);
}

static const char *qualify_name(const char *schema, const char *name, qb_arena *arena)
{
    if (!schema)
        return name;
    const qb_span prefix = qb_arena_join(arena, qb_span_from_text(schema), qb_span_from_text("."));
    return qb_arena_join(arena, prefix, qb_span_from_text(name)).data;
}

void sql_system_table_format_definition(const sql_dialect *dialect, const sql_system_table *table,
                                        const char *schema, qb_buffer *out)
{
    add_on_one_line(sql_get_dialect_file(dialect, table->file), schema, table->name, out);
}

void sql_system_table_format_hint(const sql_session *session, const sql_system_table *table,
                                  const char *schema, qb_buffer *out)
{
    sql_system_table_format_definition(session->dialect, table, schema, out);
    if (session->user)
        qb_buffer_printf(out, " GRANT SELECT, INSERT, %s ON %s%s%s TO %s;",
                         table->is_updated ? "UPDATE" : "DELETE", schema ? schema : "",
                         schema ? "." : "", table->name, session->user);
}

static qbr_status find_in_schema(sql_session *session, const sql_system_table *table,
                                 const char *schema, const char **quoted, qbr_error *error)
{
    sql_table description = {0};
    qb_buffer name = {0};
    qb_buffer_printf(&name, "%s%s%s", schema ? schema : "", schema ? "." : "", table->name);
    const qbr_status status =
        sql_table_find(session, qb_buffer_get_text(&name), &description, error);
    if (status == QBR_OK)
        *quoted = qb_arena_copy_text(&session->arena, description.quoted);
    else if (error->cause != QBR_CAUSE_NOT_FOUND)
        qb_error_add_prefix(error, "cannot use table %s", table->name);
    sql_table_free(&description);
    qb_buffer_free(&name);
    return status;
}

static qbr_status find_table(sql_session *session, const sql_system_table *table,
                             const char *schema, const char **quoted, qbr_error *error)
{
    const qbr_status status = find_in_schema(
        session, table, table->ignores_search_path ? schema : nullptr, quoted, error);
    return status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND && schema &&
                   !table->ignores_search_path
               ? find_in_schema(session, table, schema, quoted, error)
               : status;
}

const char *sql_escape_literal(const char *text, qb_arena *arena)
{
    qb_buffer escaped = {0};
    for (; text && *text; text++) {
        if (*text == '$') {
            qb_buffer_add_text(&escaped, "\\044");
            continue;
        }
        if (*text == '\'' || *text == '\\')
            qb_buffer_add_char(&escaped, *text);
        qb_buffer_add_char(&escaped, *text);
    }
    return qb_arena_take_text(arena, &escaped);
}

qbr_status sql_system_table_check_publications(sql_session *session, const char *schema,
                                               const char *name, const char *definition,
                                               qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "publication.sql");
    if (!query)
        return QBR_OK;
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qbr_status status = sql_fetch_rows(
        session, query, SQL_VARS({"table", qualify_name(schema, name, &arena)}), &rows, error);
    if (status == QBR_OK && rows.count > 0) {
        qb_buffer statement = {0};
        const char *actual_schema = sql_get_cell(&rows, 0, 1);
        status = qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED,
                            "publication \"%s\" would include table %s.%s, and a subscriber that "
                            "lacks the table stops replicating",
                            sql_get_cell(&rows, 0, 0), actual_schema, name);
        qb_error_set_hint(error, "run on each subscriber, then here as this role: %s;",
                          format_statement(definition, actual_schema, name, &statement));
        qb_buffer_free(&statement);
    }
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static qbr_status revoke_privileges(sql_session *session, const char *schema, const char *name,
                                    qbr_error *error)
{
    qb_arena arena = {0};
    qb_buffer literal = {0};
    qb_buffer_printf(&literal, "E'%s'",
                     sql_escape_literal(qualify_name(schema, name, &arena), &arena));
    const qbr_status status =
        arena.failed || literal.failed
            ? qb_fail_memory(error)
            : sql_execute_template(
                  session, sql_get_dialect_file(session->dialect, "revoke.sql"),
                  SQL_VARS({"relations", qb_buffer_get_text(&literal)}, {"functions", ""}), nullptr,
                  error);
    qb_buffer_free(&literal);
    qb_arena_free(&arena);
    return status;
}

qbr_status sql_system_table_create(sql_session *session, const char *schema, const char *name,
                                   const char *definition, qbr_error *error)
{
    const bool has_default_privileges =
        sql_get_dialect_file(session->dialect, "revoke.sql") != nullptr;
    qb_buffer statement = {0};
    const sql_var *vars =
        SQL_VARS({"statement", format_statement(definition, schema, name, &statement)});
    qbr_status status = statement.failed ? qb_fail_memory(error) : QBR_OK;
    if (status == QBR_OK && has_default_privileges)
        status = sql_begin_transaction(session, nullptr, false, error);
    if (status == QBR_OK)
        status = sql_execute_template(session, "{statement}", vars, nullptr, error);
    qb_buffer_free(&statement);
    if (!has_default_privileges)
        return status;
    if (status == QBR_OK)
        status = sql_system_table_check_publications(session, schema, name, definition, error);
    if (status == QBR_OK)
        status = revoke_privileges(session, schema, name, error);
    if (status == QBR_OK)
        status = sql_commit_transaction(session, error);
    sql_rollback_transaction(session);
    return status;
}

static qbr_status create_in_schema(sql_session *session, const sql_system_table *table,
                                   const char *schema, qbr_error *error)
{
    return sql_system_table_create(session, schema, table->name,
                                   sql_get_dialect_file(session->dialect, table->file), error);
}

qbr_status sql_system_table_find(sql_session *session, const sql_system_table *table,
                                 const char *schema, bool create, const char **quoted,
                                 qbr_error *error)
{
    qbr_status status = find_table(session, table, schema, quoted, error);
    if (status == QBR_OK || error->cause != QBR_CAUSE_NOT_FOUND || !create)
        return status;
    qbr_error create_error = {0};
    if (create_in_schema(session, table, table->ignores_search_path ? schema : nullptr,
                         &create_error) != QBR_OK &&
        create_error.status == QBR_FAILED && create_error.cause != QBR_CAUSE_REFUSED && schema &&
        !table->ignores_search_path && find_table(session, table, schema, quoted, error) != QBR_OK)
        (void)create_in_schema(session, table, schema, &create_error);
    /* Look again even after a failure, since another job may have created the table first. */
    status = find_table(session, table, schema, quoted, error);
    if (status == QBR_OK || error->cause != QBR_CAUSE_NOT_FOUND)
        return status;
    if (create_error.cause == QBR_CAUSE_REFUSED) {
        *error = create_error;
        return error->status;
    }
    qb_buffer definition = {0};
    sql_system_table_format_hint(session, table, schema, &definition);
    (void)qb_fail(error, QBR_FAILED, "cannot create table %s: %s", table->name,
                  create_error.message);
    qb_error_set_hint(error, "have the database's owner run: %s", qb_buffer_get_text(&definition));
    qb_buffer_free(&definition);
    return QBR_FAILED;
}

qbr_status sql_system_table_fail_format(const char *quoted, qb_span found_format,
                                        const char *supported_format, qbr_error *error)
{
    return qb_fail(
        error, QBR_FAILED,
        "table %s has format %.*s, and needs a newer qbridge than this, which reads format %s",
        quoted, QB_SPAN_ARGS(found_format), supported_format);
}
