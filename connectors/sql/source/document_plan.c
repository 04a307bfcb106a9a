/* Plans how the children of an offer's rows are read and deleted. */
#include "sql/source/document.h"

#include "format/json.h"

enum {
    MIN_FIELD_SIZE = sizeof "\"\":0," - 1
};

bool sql_needs_stable_locator(const sql_document_schema *schema, size_t index)
{
    for (size_t i = index + 1; i < schema->tables.count; i++)
        if (schema->tables.items[i].table->has_triggers)
            return true;
    return false;
}

static qbr_status fail_ambiguous(sql_documents *documents, const sql_document_link *first,
                                 const sql_document_link *second, qbr_error *error)
{
    const sql_document_table *tables = documents->schema->tables.items;
    const char *name = tables[first->child].table->name;
    const char *first_columns = sql_format_link_columns(first, &documents->plan_arena);
    (void)qb_fail(error, QBR_FAILED,
                  "table \"%s\" references \"%s\" by (%s) and \"%s\" by (%s), so its parent is "
                  "ambiguous",
                  name, tables[first->parent].table->name, first_columns,
                  tables[second->parent].table->name,
                  sql_format_link_columns(second, &documents->plan_arena));
    qb_error_set_hint(error, "choose one, as in --include '%s(%s)'", name, first_columns);
    return QBR_FAILED;
}

static qbr_status fail_unlinked(const sql_document_schema *schema, size_t index, qbr_error *error)
{
    (void)qb_fail(
        error, QBR_FAILED,
        "table \"%s\" has no foreign key to a unique key of \"%s\" or of another included table",
        schema->tables.items[index].table->name, schema->tables.items[0].table->name);
    qb_error_set_hint(error, "add the foreign key, or include the table that it references");
    return QBR_FAILED;
}

qbr_status sql_link_documents(sql_documents *out, const sql_document_schema *schema,
                              sql_loss_watch *root_watch, qbr_error *error)
{
    if (schema->tables.count == 0)
        return QBR_OK;
    out->schema = schema;
    out->levels = qb_arena_alloc_array(&out->plan_arena, schema->tables.count, sizeof *out->levels);
    if (!out->levels)
        return qb_fail_memory(error);
    out->level_count = schema->tables.count;
    for (size_t i = 0; i < schema->links.count; i++) {
        const sql_document_link *link = &schema->links.items[i];
        sql_loss_watch *watch =
            link->parent == 0 ? root_watch : &out->levels[link->parent].loss_watch;
        if (out->levels[link->child].link)
            return fail_ambiguous(out, out->levels[link->child].link, link, error);
        out->levels[link->child].link = link;
        if (!qb_set_add(&watch->included_key_hashes, link->key->hash))
            return qb_fail_memory(error);
    }
    for (size_t i = 0; i < out->level_count; i++) {
        const sql_table *table = schema->tables.items[i].table;
        (i == 0 ? root_watch : &out->levels[i].loss_watch)->document = schema;
        if (i > 0 && !out->levels[i].link)
            return fail_unlinked(schema, i, error);
        if (table->has_inheritance)
            return qb_fail(error, QBR_FAILED,
                           "table \"%s\" has inheritance children, which no foreign key covers",
                           table->name);
    }
    return QBR_OK;
}

static bool has_children(const sql_documents *documents, size_t index)
{
    for (size_t i = index + 1; i < documents->level_count; i++)
        if (documents->levels[i].link->parent == index)
            return true;
    return false;
}

static qbr_status check_deletion(sql_document_level *level, sql_session *session,
                                 const sql_source_options *options, qbr_error *error)
{
    const sql_table *table = level->query->table;
    if (sql_check_operation(session, table, SQL_DELETE_ROWS, error) != QBR_OK)
        return error->status;
    if (!sql_is_loss_guard_enabled(options))
        return QBR_OK;
    if (table->has_row_security && level->link->key->delete_side_effect) {
        (void)qb_fail(error, QBR_FAILED,
                      "row-level security may hide rows, and deleting their parents would %s",
                      level->link->key->delete_side_effect);
        qb_error_set_hint(error, "use a role with BYPASSRLS, or " SQL_LOSS_HINT);
        return QBR_FAILED;
    }
    return sql_start_loss_watch(&level->loss_watch, session, table, error);
}

static void warn_if_unindexed(sql_documents *documents, const sql_document_level *level)
{
    const sql_source_options *options = documents->levels[0].query->options;
    if (level->link->key->is_indexed || !options->warn)
        return;
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER,
                 "table \"%s\" has no index on (%s), so finding the children of a row scans it",
                 level->query->table->name,
                 sql_format_link_columns(level->link, &documents->plan_arena));
    options->warn(options->context, line.message);
}

static qbr_status open_writer(sql_documents *documents, sql_document_level *level,
                              const char *field, qbr_error *error)
{
    const sql_query *query = level->query;
    qb_buffer prefix = {0};
    qb_buffer_add_char(&prefix, ',');
    qb_json_add_text(&prefix, qb_span_from_text(field));
    qb_buffer_add_char(&prefix, ':');
    level->field_prefix = qb_span_from_text(qb_arena_take_text(&documents->plan_arena, &prefix));
    for (size_t i = 0; i < query->sent_count; i++)
        level->min_row_size += query->columns[i].name.size + MIN_FIELD_SIZE;
    return documents->plan_arena.failed
               ? qb_fail_memory(error)
               : qb_row_writer_open(&level->writer, query->columns, query->selected_count,
                                    query->sent_count, "", nullptr, error);
}

/* Has the database check the role's privileges, also in a dry run. */
static qbr_status explain_statements(sql_documents *documents, sql_session *session,
                                     const sql_document_level *level, bool deletes_rows,
                                     qbr_error *error)
{
    const sql_document_level *root = documents->levels;
    sql_builder *builder = &documents->builder;
    sql_builder_reset(builder, session->connection);
    sql_add_text(builder, session->dialect->explain);
    sql_query_select_children(level->query, builder,
                              (sql_child_selection){.link = level->link,
                                                    .parent_query = root[level->link->parent].query,
                                                    .parents.scratch = &documents->scratch,
                                                    .locks_rows = !root->query->options->keeps_rows,
                                                    .limit = 1});
    if (sql_run_builder(session, builder, &(sql_statement){0}, error) != QBR_OK ||
        (deletes_rows && sql_execute_template(session, "{explain}DELETE FROM {table} WHERE 1 = 0",
                                              SQL_VARS({"explain", session->dialect->explain},
                                                       {"table", level->query->table->quoted}),
                                              nullptr, error) != QBR_OK)) {
        if (error->status == QBR_FAILED)
            qb_error_set_hint(
                error,
                "the role needs the same privileges on an included table as on the job's own");
        return error->status;
    }
    return QBR_OK;
}

static qbr_status fetch_join_hint(sql_documents *documents, sql_session *session,
                                  sql_document_level *level, qbr_error *error)
{
    const char *template = sql_get_dialect_file(session->dialect, "catalog/join_hint.sql");
    const sql_table *table = level->query->table;
    sql_rows rows = {.arena = &documents->plan_arena};
    if (!template)
        return QBR_OK;
    const qbr_status status =
        sql_fetch_rows(session, template,
                       SQL_VARS({"schema", table->catalog_name.schema}, {"name", table->name},
                                {"column", level->link->key->columns[0].child_name}),
                       &rows, error);
    if (status == QBR_OK && rows.count > 0)
        level->query->join_hint = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static qbr_status plan_level(sql_documents *documents, sql_session *session, size_t index,
                             qbr_error *error)
{
    sql_document_level *level = &documents->levels[index];
    const sql_document_table *table = &documents->schema->tables.items[index];
    const sql_source_options *options = documents->levels[0].query->options;
    const sql_query *parent = documents->levels[level->link->parent].query;
    sql_query *query = level->query = &level->own_query;
    const bool deletes_rows = !options->set && !options->keeps_rows;
    if (table->table->is_unprotected)
        return qb_fail(error, QBR_FAILED, "a snapshot does not cover the table");
    /* A table there need have no key, and a list of composite keys is slow. */
    level->deletes_by_foreign_key = !session->dialect->row_id[0];
    level->options = (sql_source_options){
        .prefers_key = sql_needs_stable_locator(documents->schema, index),
        .needs_no_locator = level->deletes_by_foreign_key && !has_children(documents, index)};
    if (sql_check_field_name(documents->schema, level->link, parent->columns, parent->sent_count,
                             error) != QBR_OK ||
        sql_query_plan(query, session, table->table, &level->options, error) != QBR_OK ||
        fetch_join_hint(documents, session, level, error) != QBR_OK ||
        /* A row that the role cannot lock would be omitted. */
        (options->set &&
         sql_check_operation(session, table->table, SQL_UPDATE_ROWS, error) != QBR_OK) ||
        (deletes_rows && check_deletion(level, session, options, error) != QBR_OK) ||
        sql_escapes_prepare(&query->escapes, table->table, session, error) != QBR_OK)
        return error->status;
    if (table->table->has_row_id) /* In a join, SQLite needs it qualified. */
        query->row_id.read = sql_format_template(SQL_ROW_ALIAS ".{id}",
                                                 SQL_VARS({"id", session->dialect->row_id[0]}),
                                                 &documents->plan_arena);
    level->needs_measuring = query->is_capped;
    query->is_capped = false;
    if (explain_statements(documents, session, level, deletes_rows, error) != QBR_OK)
        return error->status;
    warn_if_unindexed(documents, level);
    return open_writer(documents, level, table->field, error);
}

qbr_status sql_plan_documents(sql_documents *documents, sql_session *session, sql_query *root,
                              qbr_error *error)
{
    if (documents->level_count == 0)
        return QBR_OK;
    if (root->original) {
        (void)qb_fail(error, QBR_FAILED,
                      "--keep would read a copy of the rows, in which --include finds no children");
        qb_error_set_hint(error, "omit --order-by, or nest the children with --select");
        return QBR_FAILED;
    }
    documents->levels[0].query = root;
    for (size_t i = 1; i < documents->level_count; i++) {
        if (plan_level(documents, session, i, error) != QBR_OK) {
            qb_error_add_prefix(error, "table \"%s\"",
                                documents->schema->tables.items[i].table->name);
            return error->status;
        }
    }
    return QBR_OK;
}

bool sql_escape_children(sql_documents *documents, const sql_connection *connection,
                         const qbr_error *failure)
{
    bool is_escaped = false;
    for (size_t i = 1; i < documents->level_count; i++)
        is_escaped |=
            sql_escapes_handle_error(&documents->levels[i].query->escapes,
                                     documents->schema->tables.items[i].table, connection, failure);
    return is_escaped;
}

void sql_documents_free(sql_documents *documents)
{
    for (size_t i = 0; i < documents->level_count; i++) {
        sql_document_level *level = &documents->levels[i];
        qb_row_writer_free(level->writer);
        sql_query_free(&level->own_query);
        sql_loss_watch_free(&level->loss_watch);
        QB_VECTOR_FREE(&level->rows);
        QB_VECTOR_FREE(&level->selected_indexes);
    }
    qb_arena_free(&documents->plan_arena);
    qb_arena_free(&documents->batch_arena);
    sql_builder_free(&documents->builder);
    qb_buffer_free(&documents->scratch);
    QB_VECTOR_FREE(&documents->cells);
    *documents = (sql_documents){0};
}
