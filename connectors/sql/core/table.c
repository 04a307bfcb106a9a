#include "sql/core/table.h"

#include "message/row.h"

/* The columns of catalog/table.sql. */
enum {
    TABLE_NAME,
    TABLE_QUOTED,
    TABLE_SCHEMA,
    TABLE_ERROR_TEXT,
    TABLE_DELETE_SIDE_EFFECT,
    TABLE_TRAITS,
    TABLE_ID,
    TABLE_CLAIM_HINT,
    TABLE_BARE_SCHEMA
};

const char *sql_parse_name(const char **remaining, char separator, bool *quoted, qb_arena *arena)
{
    const char *cursor = *remaining + strspn(*remaining, " ");
    char *name = qb_arena_alloc(arena, strlen(cursor) + 1);
    const int quote = *cursor == '"' || *cursor == '`' ? *cursor++ : 0;
    size_t size = 0;
    *quoted = quote != 0;
    for (bool is_in_quotes = *quoted; name && *cursor && (is_in_quotes || *cursor != separator);
         cursor++) {
        if (is_in_quotes && *cursor == quote && cursor[1] != quote)
            is_in_quotes = false;
        else if (is_in_quotes || *cursor != ' ' ||
                 (!*quoted && cursor[strspn(cursor, " ")] != separator))
            name[size++] = *(cursor += is_in_quotes && *cursor == quote);
    }
    *remaining = name && *cursor ? cursor + 1 : nullptr;
    if (!name)
        return "";
    name[size] = '\0';
    return name;
}

qbr_status sql_parse_column(const char **remaining, const sql_table *table, size_t *index,
                            qb_arena *arena, qbr_error *error)
{
    bool quoted = false;
    const char *name = sql_parse_name(remaining, ',', &quoted, arena);
    *index = qb_column_find(table->columns, table->column_count, qb_span_from_text(name));
    if (*index < table->column_count)
        return QBR_OK;
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "the table has no column \"%s\"",
                      name);
}

const char *sql_fold_name(const char *name, bool quoted, qb_arena *arena)
{
    char *lower = quoted ? nullptr : qb_arena_alloc(arena, strlen(name) + 1);
    for (size_t i = 0; lower && (i == 0 || name[i - 1]); i++)
        lower[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return lower ? lower : name;
}

static const char *format_table_query(const sql_session *session, qb_arena *arena)
{
    const char *query = sql_get_dialect_file(session->dialect, "catalog/table.sql");
    const char *details = sql_get_dialect_file(session->dialect, "catalog/table_details.sql");
    if (!details)
        return query;
    if (session->for_triggers)
        details = "NULL, NULL, t.TABLE_NAME, NULL";
    return sql_format_template(query, SQL_VARS({"details", details}), arena);
}

qbr_status sql_fetch_catalog(sql_session *session, const sql_name *name, const char *id,
                             sql_rows *rows, qbr_error *error)
{
    sql_connection *connection = session->connection;
    if (session->dialect->uses_driver_catalog) {
        rows->count = rows->cells.count = 0;
        const qbr_status status = connection->driver->describe_table(
            connection, name, id != nullptr,
            &(sql_statement){.on_row = sql_collect_row, .context = rows}, error);
        return rows->cells.failed || rows->arena->failed ? qb_fail_memory(error) : status;
    }
    rows->is_reused = session->for_triggers;
    const char *query = id ? sql_get_dialect_file(session->dialect, "catalog/columns.sql")
                           : format_table_query(session, rows->arena);
    if (rows->arena->failed)
        return qb_fail_memory(error);
    return sql_fetch_rows(
        session, query,
        SQL_VARS({"name", name->name}, {"folded_name", name->folded_name}, {"schema", name->schema},
                 {"folded_schema", name->folded_schema}, {"id", id},
                 {"as_text", connection->driver->supports_streaming ? "false" : "true"},
                 {"any_zone", session->for_triggers ? "true" : "false"},
                 {"needs_effects", session->for_triggers ? "0" : "1"}),
        rows, error);
}

/* Matches @p spelling exactly first, and then case-folded by the rules of SQL. */
static qbr_status look_up_table(sql_session *session, const char *spelling, char separator,
                                sql_rows *rows, qbr_error *error)
{
    bool quoted = false;
    const char *schema = "";
    const char *folded_schema = "";
    const char *name = sql_parse_name(&spelling, separator, &quoted, rows->arena);
    if (spelling) {
        schema = name;
        folded_schema = sql_fold_name(name, quoted, rows->arena);
        name = sql_parse_name(&spelling, '\0', &quoted, rows->arena);
    }
    sql_name full_name = {schema, folded_schema, name, sql_fold_name(name, quoted, rows->arena)};
    const char *query = sql_get_dialect_file(session->dialect, "catalog/spelling.sql");
    const qbr_status status = sql_fetch_catalog(session, &full_name, nullptr, rows, error);
    if (status != QBR_OK || rows->count > 0 || !query)
        return status;
    if (sql_fetch_rows(
            session, query,
            SQL_VARS({"schema", schema}, {"name", name}, {"folded_name", full_name.folded_name}),
            rows, error) != QBR_OK)
        return error->status;
    full_name.name = sql_get_cell(rows, 0, 0);
    return full_name.name ? sql_fetch_catalog(session, &full_name, nullptr, rows, error) : QBR_OK;
}

static qbr_status fail_missing(const sql_session *session, qbr_error *error)
{
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "the table does not exist in %s",
                      session->connection->address);
}

/* Sets the table's names, and leaves its row in @p rows. */
static qbr_status find_names(sql_session *session, const char *name, sql_table *out, sql_rows *rows,
                             qbr_error *error)
{
    qbr_status status = look_up_table(session, name, '.', rows, error);
    if (status == QBR_OK && rows->count == 0 && strchr(name, '.'))
        status = look_up_table(session, name, '\0', rows, error);
    out->name = sql_get_cell(rows, 0, TABLE_NAME);
    out->quoted = sql_get_cell(rows, 0, TABLE_QUOTED);
    out->schema = sql_get_cell(rows, 0, TABLE_SCHEMA);
    out->id = sql_get_cell(rows, 0, TABLE_ID);
    const char *bare_schema = sql_get_cell(rows, 0, TABLE_BARE_SCHEMA);
    const char *hint = sql_get_cell(rows, 0, TABLE_CLAIM_HINT);
    out->catalog_name = (sql_name){bare_schema ? bare_schema : "", "", out->name, out->name};
    out->claim_hint = hint ? hint : "";
    if (status == QBR_OK && rows->count == 0)
        return fail_missing(session, error);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

/* The error text is in @p first_column of @p rows, followed by the delete side effect and the
 * traits. */
static qbr_status read_traits(const sql_session *session, sql_table *out, const sql_rows *rows,
                              size_t first_column, qbr_error *error)
{
    const char *error_text = sql_get_cell(rows, 0, first_column);
    const char *traits = sql_get_cell(rows, 0, first_column + TABLE_TRAITS - TABLE_ERROR_TEXT);
    out->delete_side_effect =
        sql_get_cell(rows, 0, first_column + TABLE_DELETE_SIDE_EFFECT - TABLE_ERROR_TEXT);
    out->has_row_id = sql_has_trait(traits, "row id");
    out->has_other_keys = sql_has_trait(traits, "other keys");
    out->uses_notify = sql_has_trait(traits, "notifies");
    out->has_child_tables = sql_has_trait(traits, "spread");
    out->has_inheritance = sql_has_trait(traits, "inherited");
    out->has_filling_trigger = sql_has_trait(traits, "fills");
    out->discards_by_lookup = sql_has_trait(traits, "discards by lookup");
    out->updates_by_lookup = sql_has_trait(traits, "updates by lookup");
    out->has_row_security = sql_has_trait(traits, "row security");
    out->needs_operation_check = sql_has_trait(traits, "may be refused");
    out->has_triggers = sql_has_trait(traits, "triggers");
    out->is_referenced = sql_has_trait(traits, "referenced");
    out->counts_deletes_twice = sql_has_trait(traits, "counts deletes twice");
    out->has_conflict_clause = sql_has_trait(traits, "resolves");
    out->supports_bulk_load = !sql_has_trait(traits, "no load");
    out->is_unprotected = error_text != nullptr;
    return error_text && !session->accepts_unprotected
               ? qb_fail(error, QBR_FAILED, "%s", error_text)
               : QBR_OK;
}

qbr_status sql_table_find(sql_session *session, const char *name, sql_table *out, qbr_error *error)
{
    sql_rows rows = {.arena = &out->arena};
    qbr_status status = find_names(session, name, out, &rows, error);
    const bool has_dependencies =
        status == QBR_OK && sql_has_trait(sql_get_cell(&rows, 0, TABLE_TRAITS), "ties");
    if (has_dependencies)
        status = sql_fetch_rows(session,
                                sql_get_dialect_file(session->dialect, "catalog/dependencies.sql"),
                                SQL_VARS({"id", out->id}), &rows, error);
    if (status == QBR_OK)
        status = rows.count == 0 ? fail_missing(session, error)
                                 : read_traits(session, out, &rows,
                                               has_dependencies ? 0 : TABLE_ERROR_TEXT, error);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sql_table_describe(sql_session *session, const char *name, sql_table *out,
                              qbr_error *error)
{
    const qbr_status status = sql_table_find(session, name, out, error);
    return status == QBR_OK ? sql_table_read_columns(session, out, error) : status;
}

qbr_status sql_check_operation(sql_session *session, const sql_table *table,
                               sql_operation operation, qbr_error *error)
{
    if (!table->needs_operation_check)
        return QBR_OK;
    qb_arena arena = {0};
    sql_rows violations = {.arena = &arena};
    qbr_status status = sql_fetch_rows(
        session, sql_get_dialect_file(session->dialect, "catalog/refusals.sql"),
        SQL_VARS({"id", table->id}, {"command", sql_get_operation_keyword(operation)}), &violations,
        error);
    if (status == QBR_OK && violations.count > 0) {
        status = qb_fail(error, QBR_FAILED, "%s", sql_get_cell(&violations, 0, 0));
        qb_error_set_hint(error, "%s", sql_get_cell(&violations, 0, 1));
    }
    QB_VECTOR_FREE(&violations.cells);
    qb_arena_free(&arena);
    return status;
}

qbr_status sql_table_get_version(sql_session *session, const char *quoted, uint64_t *out,
                                 qbr_error *error)
{
    const char *previous_table = session->table;
    session->table = quoted;
    sql_defer_version_check(session);
    session->table = previous_table;
    const qbr_status status = sql_run_statements(session, nullptr, 0, error);
    *out = session->observed_version;
    return status;
}

qbr_status sql_check_version_of_table(sql_session *session, const sql_table *table,
                                      uint64_t version, qbr_error *error)
{
    uint64_t current_version = 0;
    if (sql_table_get_version(session, table->quoted, &current_version, error) != QBR_OK)
        return error->status;
    if (current_version != version)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "table \"%s\" has changed",
                          table->name);
    return QBR_OK;
}

qbr_status sql_table_describe_versioned(sql_session *session, const char *name, sql_table *out,
                                        uint64_t *version, qbr_error *error)
{
    sql_rows rows = {.arena = &out->arena};
    qbr_status status = find_names(session, name, out, &rows, error);
    if (status == QBR_OK)
        status = read_traits(session, out, &rows, TABLE_ERROR_TEXT, error);
    QB_VECTOR_FREE(&rows.cells);
    if (status != QBR_OK || sql_table_get_version(session, out->quoted, version, error) != QBR_OK)
        return error->status;
    sql_table_free(out);
    return sql_table_describe(session, name, out, error);
}

void sql_table_free(sql_table *table)
{
    qb_arena_free(&table->arena);
    *table = (sql_table){0};
}
