#include "sql/source/loss_guard.h"

#include <inttypes.h>

#include "base/vector.h"
#include "sql/core/lexer.h"

enum {
    MIN_RECHECK_INTERVAL_MS = 1000,
    RECHECK_COST_RATIO = 10 /* The interval grows by this many times the duration of a check. */
};

/* The columns of catalog/routines.sql. */
enum {
    ROUTINE_DESCRIPTION,
    ROUTINE_SOURCE,
    ROUTINE_GRANT
};

/** Code that a DELETE can reach: the triggers of table `name` for `command`, a procedure if
 * `command` is "CALL", or a possible function if `command` is "FUNCTION". */
typedef struct code_reference {
    const char *command;
    const char *schema;
    const char *name;
    /* The description of the table's own trigger that leads to this code, or nullptr. */
    const char *origin;
} code_reference;

typedef struct code_search {
    sql_session *session;
    qb_arena arena;
    QB_VECTOR(code_reference) references; /* In the order in which they were found. */
    qb_set visited;
    const char *origin; /* The `origin` of the code being scanned. */
} code_search;

/* SQLite has no INFORMATION_SCHEMA for the generic dialect to read. */
static const sql_dialect *get_trigger_dialect(const sql_session *session)
{
    return session->connection->is_sqlite ? &sql_sqlite : session->dialect;
}

static void add_reference(code_search *search, const char *command, const char *schema,
                          qb_span name)
{
    const uint64_t hash = qb_span_hash(name, qb_span_hash(qb_span_from_text(command), 0));
    if (name.size == 0 || qb_set_contains(&search->visited, hash))
        return;
    const code_reference reference = {command, schema, qb_arena_copy(&search->arena, name).data,
                                      search->origin};
    QB_VECTOR_ADD(&search->references, reference);
    search->references.failed |= !qb_set_add(&search->visited, hash);
}

static bool is_any_of(sql_token token, const char *const *keywords)
{
    for (; *keywords; keywords++)
        if (sql_token_is(token, *keywords))
            return true;
    return false;
}

/* The last part of the name that follows a verb and its modifiers, or an empty span. */
static qb_span peek_target(qb_span remaining, const sql_syntax *syntax)
{
    static const char *const modifiers[] = {"FROM", "INTO",     "TABLE",   "ONLY",
                                            "OR",   "IGNORE",   "REPLACE", "ABORT",
                                            "FAIL", "ROLLBACK", nullptr};
    sql_token token = sql_read_token(&remaining, syntax);
    while (is_any_of(token, modifiers))
        token = sql_read_token(&remaining, syntax);
    while (sql_token_is_identifier(token) && sql_token_is(sql_read_token(&remaining, syntax), "."))
        token = sql_read_token(&remaining, syntax);
    return sql_token_is_identifier(token) ? token.text : qb_span_from_text("");
}

/* Whether a word such as DELETE starts a statement, rather than names an event or a function. */
static bool starts_statement(sql_token previous, qb_span remaining, const sql_syntax *syntax)
{
    static const char *const event_prefixes[] = {"ON",  "OR",  "BEFORE", "AFTER", "OF",
                                                 "FOR", "KEY", ".",      ",",     nullptr};
    return !is_any_of(previous, event_prefixes) && remaining.size > 0 &&
           !sql_token_is(sql_read_token(&remaining, syntax), "(");
}

static qbr_status fail_deleting_code(const code_search *search, qb_span table_name,
                                     qbr_error *error)
{
    if (table_name.size > 0)
        (void)qb_fail(error, QBR_FAILED,
                      "deleting the table's rows would also delete rows in \"%.*s\", through %s",
                      QB_SPAN_ARGS(table_name), search->origin);
    else
        (void)qb_fail(error, QBR_FAILED,
                      "deleting the table's rows would also delete other rows, through %s",
                      search->origin);
    qb_error_set_hint(error, SQL_LOSS_HINT);
    return QBR_FAILED;
}

/* Fails if @p source deletes rows, and otherwise adds the code that @p source could run. */
/* NOLINTNEXTLINE(misc-no-recursion): a string is scanned without its nested strings */
static qbr_status scan_source(code_search *search, qb_span source, bool scans_strings,
                              qbr_error *error)
{
    static const char *const calls[] = {"CALL", "EXEC", nullptr};
    static const char *const large_object_removers[] = {"lo_unlink", "lo_manage", nullptr};
    static const char *const reports[] = {"RAISE", "SIGNAL", nullptr};
    const sql_syntax *syntax = &get_trigger_dialect(search->session)->syntax;
    sql_token previous = {SQL_TOKEN_END, {0}};
    bool is_in_report = false;
    for (sql_token token; (token = sql_read_token(&source, syntax)).type != SQL_TOKEN_END;
         previous = token) {
        const bool is_verb = starts_statement(previous, source, syntax);
        is_in_report = !sql_token_is(token, ";") && (is_in_report || is_any_of(token, reports));
        if (is_verb && (sql_token_is(token, "DELETE") || sql_token_is(token, "TRUNCATE"))) {
            const qb_span table_name = peek_target(source, syntax);
            if (!qb_span_starts_with(table_name, "qbridge_"))
                return fail_deleting_code(search, table_name, error);
        } else if (is_any_of(token, large_object_removers)) {
            return fail_deleting_code(search, qb_span_from_text("pg_largeobject"), error);
        } else if (is_verb && sql_token_is(token, "INSERT")) {
            add_reference(search, "INSERT", "", peek_target(source, syntax));
        } else if (is_verb && sql_token_is(token, "UPDATE")) {
            add_reference(search, "UPDATE", "", peek_target(source, syntax));
        } else if (is_any_of(token, calls)) {
            add_reference(search, "CALL", "", peek_target(source, syntax));
        } else if (sql_token_is(token, "(") && sql_token_is_identifier(previous)) {
            add_reference(search, "FUNCTION", "", previous.text);
        } else if (token.type == SQL_TOKEN_STRING && scans_strings && !is_in_report &&
                   scan_source(search, token.text, false, error) != QBR_OK) {
            return error->status;
        }
    }
    return QBR_OK;
}

/* Some catalogs return a trigger's whole definition. Consumes @p source up to and including ON, and
 * returns false if that header names an event other than @p command. */
static bool skip_trigger_header(qb_span *source, const char *command, const sql_syntax *syntax)
{
    static const char *const events[] = {"INSERT", "UPDATE", "DELETE", nullptr};
    qb_span remaining = *source;
    bool is_for_command = true;
    if (!sql_token_is(sql_read_token(&remaining, syntax), "CREATE") ||
        !sql_token_is(sql_read_token(&remaining, syntax), "TRIGGER"))
        return true;
    for (sql_token token; (token = sql_read_token(&remaining, syntax)).type != SQL_TOKEN_END &&
                          !sql_token_is(token, "ON");)
        if (is_any_of(token, events))
            is_for_command = sql_token_is(token, command);
    *source = remaining;
    return is_for_command;
}

static qbr_status fail_hidden(const char *subject, const char *grant, const char *user,
                              qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "this user cannot see %s, so deleting the table's rows might also delete others",
                  subject);
    if (grant)
        qb_error_set_hint(error, "have an administrator run: %s TO %s; or " SQL_LOSS_HINT, grant,
                          user);
    else
        qb_error_set_hint(error, SQL_LOSS_HINT);
    return QBR_FAILED;
}

static qbr_status fail_unknown_trigger(const char *name, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "the generic dialect cannot tell whether trigger \"%s\" deletes other rows",
                  name);
    qb_error_set_hint(error, SQL_LOSS_HINT);
    return QBR_FAILED;
}

static qbr_status visit_reference(code_search *search, code_reference reference, qbr_error *error)
{
    sql_session *session = search->session;
    const sql_dialect *dialect = get_trigger_dialect(session);
    const sql_syntax *syntax = &dialect->syntax;
    sql_rows routines = {.arena = &search->arena};
    qbr_status status =
        sql_fetch_rows(session, sql_get_dialect_file(dialect, "catalog/routines.sql"),
                       SQL_VARS({"command", reference.command}, {"schema", reference.schema},
                                {"name", reference.name}),
                       &routines, error);
    if (status == QBR_FAILED && dialect == &sql_generic) {
        qb_error_add_prefix(error,
                            "cannot list the table's triggers, which might delete other rows");
        qb_error_set_hint(error, SQL_LOSS_HINT);
    }
    for (size_t i = 0; i < routines.count && status == QBR_OK; i++) {
        const char *description = sql_get_cell(&routines, i, ROUTINE_DESCRIPTION);
        qb_span source = qb_span_from_text(sql_get_cell(&routines, i, ROUTINE_SOURCE));
        search->origin = reference.origin ? reference.origin : description;
        if (dialect == &sql_generic)
            status = fail_unknown_trigger(description, error);
        else if (!source.data)
            status = fail_hidden(qb_arena_join(&search->arena, qb_span_from_text("the source of "),
                                               qb_span_from_text(description))
                                     .data,
                                 sql_get_cell(&routines, i, ROUTINE_GRANT), session->user, error);
        else if (skip_trigger_header(&source, reference.command, syntax))
            status = scan_source(search, source, strcasestr(source.data, "exec") != nullptr, error);
    }
    QB_VECTOR_FREE(&routines.cells);
    return status;
}

static qbr_status check_triggers(sql_session *session, const sql_table *table, qbr_error *error)
{
    code_search search = {.session = session};
    qbr_status status = QBR_OK;
    add_reference(&search, "DELETE", table->catalog_name.schema, qb_span_from_text(table->name));
    for (size_t i = 0; i < search.references.count && status == QBR_OK; i++)
        status = visit_reference(&search, search.references.items[i], error);
    if (search.references.failed || search.arena.failed)
        status = qb_fail_memory(error);
    QB_VECTOR_FREE(&search.references);
    qb_set_free(&search.visited);
    qb_arena_free(&search.arena);
    return status;
}

static qbr_status check_references_visible(sql_session *session, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "catalog/hidden_references.sql");
    qb_arena arena = {0};
    sql_rows grants = {.arena = &arena};
    qbr_status status = query ? sql_fetch_rows(session, query, nullptr, &grants, error) : QBR_OK;
    if (status == QBR_OK && grants.count > 0)
        status = fail_hidden("every foreign key that could cascade from the table",
                             sql_get_cell(&grants, 0, 0), session->user, error);
    QB_VECTOR_FREE(&grants.cells);
    qb_arena_free(&arena);
    return status;
}

static qbr_status fail_side_effect(const char *side_effect, bool can_include, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "deleting the table's rows would also %s", side_effect);
    can_include &= qb_span_starts_with(qb_span_from_text(side_effect), "delete rows in");
    qb_error_set_hint(error, "%s" SQL_LOSS_HINT,
                      can_include ? "send those rows too with --include, " : "");
    return QBR_FAILED;
}

static bool is_in_document(const sql_document_schema *document, const char *quoted)
{
    for (size_t i = 0; i < document->tables.count; i++)
        if (strcmp(document->tables.items[i].table->quoted, quoted) == 0)
            return true;
    return false;
}

static qbr_status check_cascades(const sql_loss_watch *watch, sql_session *session,
                                 const sql_table *table, qbr_error *error)
{
    if (!table->delete_side_effect)
        return QBR_OK;
    if (!watch->document)
        return fail_side_effect(table->delete_side_effect,
                                sql_can_list_foreign_keys(session->dialect), error);
    qb_arena arena = {0};
    sql_foreign_key_list keys;
    qbr_status status = sql_list_foreign_keys(session, table, &keys, &arena, error);
    for (size_t i = 0; status == QBR_OK && i < keys.count; i++)
        if (keys.items[i].delete_side_effect &&
            !qb_set_contains(&watch->included_key_hashes, keys.items[i].hash))
            status = fail_side_effect(keys.items[i].delete_side_effect,
                                      !is_in_document(watch->document, keys.items[i].child_quoted),
                                      error);
    qb_arena_free(&arena);
    return status;
}

static qbr_status check_delete_is_safe(const sql_loss_watch *watch, sql_session *session,
                                       const sql_table *table, qbr_error *error)
{
    if (check_cascades(watch, session, table, error) != QBR_OK ||
        check_references_visible(session, error) != QBR_OK)
        return error->status;
    return table->has_triggers ? check_triggers(session, table, error) : QBR_OK;
}

static bool add_counter_row(void *sum, const qb_span *cells, size_t cell_count)
{
    int64_t counter = 0;
    const bool is_number = cell_count > 0 && qb_span_to_int(cells[cell_count - 1], &counter);
    *(int64_t *)sum += counter;
    return is_number;
}

static qbr_status read_counter(sql_session *session, const char *query, const sql_var *vars,
                               int64_t *out, qbr_error *error)
{
    sql_statement statement = {.on_row = add_counter_row, .context = out, .is_reused = true};
    *out = 0;
    return query ? sql_execute_template(session, query, vars, &statement, error) : QBR_OK;
}

/* Reads a number that changes as soon as @p table has a new cascade: the count of its cascades, or
 * where that query is slow, of the tables that a DELETE on @p table opens. */
static qbr_status count_cascades(sql_session *session, const sql_table *table, int64_t *out,
                                 qbr_error *error)
{
    const sql_dialect *dialect = session->dialect;
    const char *query =
        sql_get_dialect_file(dialect, dialect->has_fast_catalog ? "catalog/cascade_count.sql"
                                                                : "catalog/opened_tables.sql");
    const sql_var *vars = SQL_VARS({"table", table->quoted}, {"schema", table->catalog_name.schema},
                                   {"name", table->name});
    int64_t count_before = 0;
    if (!dialect->has_fast_catalog &&
        (read_counter(session, query, vars, &count_before, error) != QBR_OK ||
         sql_execute_template(session, "EXPLAIN DELETE FROM {table} WHERE FALSE", vars, nullptr,
                              error) != QBR_OK))
        return error->status;
    const qbr_status status = read_counter(session, query, vars, out, error);
    *out -= count_before;
    return status;
}

/* The values of an sql_loss_watch at one time. */
typedef struct watch_sample {
    bool is_supported;
    int64_t start_time;
    int64_t ddl_count;
    int64_t cascade_count;
} watch_sample;

static qbr_status read_sample(watch_sample *out, sql_session *session, const sql_table *table,
                              qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "catalog/ddl_counts.sql");
    *out = (watch_sample){.is_supported = query != nullptr, .start_time = qb_monotonic_ms()};
    if (!query)
        return QBR_OK;
    if (read_counter(session, query, nullptr, &out->ddl_count, error) != QBR_OK)
        return error->status;
    return count_cascades(session, table, &out->cascade_count, error);
}

static void store_sample(sql_loss_watch *watch, const watch_sample *sample)
{
    const int64_t end_time = qb_monotonic_ms();
    watch->ddl_count = sample->ddl_count;
    watch->cascade_count = sample->cascade_count;
    watch->expiry_time =
        end_time + MIN_RECHECK_INTERVAL_MS + RECHECK_COST_RATIO * (end_time - sample->start_time);
}

qbr_status sql_start_loss_watch(sql_loss_watch *watch, sql_session *session, const sql_table *table,
                                qbr_error *error)
{
    watch_sample sample;
    const qbr_status status = read_sample(&sample, session, table, error);
    store_sample(watch, &sample);
    return status == QBR_OK ? check_delete_is_safe(watch, session, table, error) : status;
}

void sql_loss_watch_free(sql_loss_watch *watch)
{
    qb_set_free(&watch->included_key_hashes);
}

static qbr_status recheck_if_due(sql_loss_watch *watch, sql_session *session,
                                 const sql_table *table, qbr_error *error)
{
    watch_sample sample;
    if (read_sample(&sample, session, table, error) != QBR_OK)
        return error->status;
    /* A statement is counted at its start, and may end after the check that the statement caused,
     * so a result also expires. */
    if (!sample.is_supported ||
        (sample.ddl_count == watch->ddl_count && sample.cascade_count == watch->cascade_count &&
         sample.start_time < watch->expiry_time))
        return QBR_OK;
    sql_table current = {0};
    qbr_status status = sql_table_find(session, table->quoted, &current, error);
    if (status == QBR_OK)
        status = check_delete_is_safe(watch, session, &current, error);
    sql_table_free(&current);
    if (status == QBR_OK)
        store_sample(watch, &sample);
    return status;
}

qbr_status sql_count_deletions(const sql_loss_watch *watch, sql_session *session,
                               const sql_table *table, int64_t *out, qbr_error *error)
{
    const char *query = table->has_triggers || session->dialect->hides_triggers ||
                                (table->delete_side_effect && watch->document)
                            ? sql_get_dialect_file(session->dialect, "catalog/deletions.sql")
                            : nullptr;
    return read_counter(session, query, nullptr, out, error);
}

qbr_status sql_check_deletions(sql_loss_watch *watch, sql_session *session, const sql_table *table,
                               int64_t count_before, size_t row_count, qbr_error *error)
{
    int64_t count_after = count_before;
    if (sql_count_deletions(watch, session, table, &count_after, error) != QBR_OK)
        return error->status;
    const int64_t other_count =
        count_after - count_before - (int64_t)row_count * (table->counts_deletes_twice ? 2 : 1);
    /* MySQL 9 counts the rows of a cascade too, and the recheck's error names their table. */
    const qbr_status status = recheck_if_due(watch, session, table, error);
    if (status != QBR_OK || other_count <= 0)
        return status;
    (void)qb_fail(error, QBR_FAILED,
                  "deleting %zu rows would also delete %" PRId64
                  " other rows, through a trigger, so that batch was rolled back",
                  row_count, other_count);
    qb_error_set_hint(error, SQL_LOSS_HINT);
    return QBR_FAILED;
}
