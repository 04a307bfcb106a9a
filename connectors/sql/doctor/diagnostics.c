#include "sql/doctor/diagnostics.h"

#include "sql/commit/marker.h"
#include "sql/commit/session_pool.h"
#include "sql/sink/sequence.h"

typedef struct diagnostics_state {
    sql_session *session;
    sql_table_config config;
    sql_table table;
    sql_report_fn *report;
    void *context;
    qbr_error result;
} diagnostics_state;

/* Passes `result` to the `report` callback. */
static void report_result(diagnostics_state *diagnostics, const char *check, sql_severity severity)
{
    diagnostics->report(diagnostics->context, check, severity, &diagnostics->result);
}

static void report_text(diagnostics_state *diagnostics, const char *check, sql_severity severity,
                        const char *text)
{
    qb_error_set(&diagnostics->result, QBR_CAUSE_OTHER, "%s", text);
    report_result(diagnostics, check, severity);
}

static bool check_table(diagnostics_state *diagnostics)
{
    sql_builder key = {0};
    if (sql_table_describe(diagnostics->session, diagnostics->config.table, &diagnostics->table,
                           &diagnostics->result) != QBR_OK) {
        qb_error_add_prefix(&diagnostics->result, "\"%s\"", diagnostics->config.table);
        report_result(diagnostics, "table", SQL_SEVERITY_ERROR);
        return false;
    }
    sql_builder_reset(&key, diagnostics->session->connection);
    sql_add_key(&key, &diagnostics->table);
    qb_error_set(&diagnostics->result, QBR_CAUSE_OTHER,
                 "%s is durable and transactional, and has %zu columns and %s%s",
                 diagnostics->table.quoted, diagnostics->table.column_count,
                 key.text.size ? "the key " : "no key", qb_buffer_get_text(&key.text));
    sql_builder_free(&key);
    report_result(diagnostics, "table", SQL_SEVERITY_OK);
    return true;
}

/* Opens the table as a dry-run source, which makes the same checks as a real run. */
static qbr_status open_offer(const diagnostics_state *state, bool allows_loss, qbr_error *error)
{
    qb_source *source = nullptr;
    qbr_status status = sql_source_create(&source, &state->config,
                                          &(sql_source_options){.allow_loss = allows_loss}, error);
    if (status == QBR_OK) {
        status = qb_endpoint_connect(&source->endpoint, error);
        qb_source_close(source);
    }
    return status;
}

/* Returns whether an offer would work, if necessary with --allow-loss. */
static bool check_offer(diagnostics_state *diagnostics)
{
    qbr_error ignored;
    if (open_offer(diagnostics, false, &diagnostics->result) == QBR_OK) {
        report_text(diagnostics, "offer", SQL_SEVERITY_OK,
                    "the table's rows can be claimed and deleted");
        return true;
    }
    report_result(diagnostics, "offer", SQL_SEVERITY_WARNING);
    return open_offer(diagnostics, true, &ignored) == QBR_OK;
}

/* Makes the checks of a take whose messages have a value for every column. */
static qbr_status check_take_preconditions(diagnostics_state *state)
{
    qbr_status status =
        sql_check_operation(state->session, &state->table, SQL_INSERT_ROWS, &state->result);
    for (size_t i = 0; i < state->table.column_count && status == QBR_OK; i++)
        status = sql_check_sequence_privilege(state->session, &state->table.sql[i], &state->result);
    return status;
}

static bool check_take(diagnostics_state *diagnostics)
{
    const sql_dialect *dialect = diagnostics->session->dialect;
    size_t column_index = 0;
    if (check_take_preconditions(diagnostics) != QBR_OK) {
        report_result(diagnostics, "take", SQL_SEVERITY_WARNING);
        return false;
    }
    while (column_index < diagnostics->table.column_count &&
           (diagnostics->table.columns[column_index].is_generated ||
            diagnostics->table.sql[column_index].is_immutable))
        column_index++;
    if (!dialect->explain || column_index == diagnostics->table.column_count) {
        report_text(diagnostics, "take", SQL_SEVERITY_WARNING,
                    "the INSERT privilege cannot be checked without inserting");
        return true;
    }
    const qbr_status status = sql_execute_template(
        diagnostics->session, "{explain}INSERT INTO {table} ({column}) VALUES (NULL)",
        SQL_VARS({"explain", dialect->explain}, {"table", diagnostics->table.quoted},
                 {"column", diagnostics->table.sql[column_index].quoted}),
        nullptr, &diagnostics->result);
    if (status == QBR_OK || status == QBR_ITEM)
        report_text(diagnostics, "take", SQL_SEVERITY_OK, "rows can be inserted");
    else
        report_result(diagnostics, "take", SQL_SEVERITY_WARNING);
    return status == QBR_OK || status == QBR_ITEM;
}

static bool can_create_marker_table(diagnostics_state *diagnostics, const char *schema)
{
    const sql_dialect *dialect = diagnostics->session->dialect;
    qb_buffer definition = {0};
    qbr_status status = QBR_OK;
    sql_system_table_format_definition(dialect, &SQL_MARKER, schema, &definition);
    definition.size -= definition.size > 0;
    if (dialect->dry_run_ddl)
        status = sql_execute_template(diagnostics->session, dialect->dry_run_ddl,
                                      SQL_VARS({"ddl", qb_buffer_get_text(&definition)}), nullptr,
                                      &diagnostics->result);
    else if ((status = sql_begin_transaction(diagnostics->session, nullptr, false,
                                             &diagnostics->result)) == QBR_OK)
        status = sql_execute_template(diagnostics->session, "{ddl}",
                                      SQL_VARS({"ddl", qb_buffer_get_text(&definition)}), nullptr,
                                      &diagnostics->result);
    if (status == QBR_OK)
        status = sql_system_table_check_publications(diagnostics->session, schema, SQL_MARKER.name,
                                                     qb_buffer_get_text(&definition),
                                                     &diagnostics->result);
    sql_rollback_transaction(diagnostics->session);
    qb_buffer_free(&definition);
    return status == QBR_OK;
}

static qbr_status check_marker_privileges(diagnostics_state *diagnostics, const char *table)
{
    static const char *const statements[] = {
        "{explain}SELECT * FROM {table}", "{explain}DELETE FROM {table} WHERE run = 'none'",
        "{explain}INSERT INTO {table} (run, seq, outcome) VALUES ('none', 0, 'none')"};
    const char *explain = diagnostics->session->dialect->explain;
    qbr_status status = QBR_OK;
    for (size_t i = 0; explain && i < QB_COUNT(statements) && status == QBR_OK; i++)
        status = sql_execute_template(diagnostics->session, statements[i],
                                      SQL_VARS({"explain", explain}, {"table", table}), nullptr,
                                      &diagnostics->result);
    return status;
}

static void check_marker(diagnostics_state *diagnostics)
{
    const char *schema = diagnostics->table.schema;
    const char *table = nullptr;
    qb_buffer hint = {0};
    sql_severity severity = SQL_SEVERITY_ERROR;
    const qbr_status find_status = sql_system_table_find(diagnostics->session, &SQL_MARKER, schema,
                                                         false, &table, &diagnostics->result);
    if (find_status == QBR_OK && check_marker_privileges(diagnostics, table) == QBR_OK) {
        qb_error_set(&diagnostics->result, QBR_CAUSE_OTHER, "%s exists and can be used", table);
        report_result(diagnostics, "marker", SQL_SEVERITY_OK);
        return;
    }
    if (find_status != QBR_OK && diagnostics->result.cause == QBR_CAUSE_NOT_FOUND) {
        if (diagnostics->session->dialect->uses_driver_catalog) {
            severity = SQL_SEVERITY_WARNING;
            qb_error_set(&diagnostics->result, QBR_CAUSE_OTHER,
                         "the first job will try to create qbridge_marker");
        } else if (can_create_marker_table(diagnostics, nullptr) ||
                   (schema && diagnostics->result.cause != QBR_CAUSE_REFUSED &&
                    can_create_marker_table(diagnostics, schema))) {
            report_text(diagnostics, "marker", SQL_SEVERITY_OK,
                        "qbridge_marker will be created on first use");
            return;
        } else {
            qb_error_add_prefix(&diagnostics->result, "qbridge_marker cannot be created");
        }
    }
    sql_system_table_format_hint(diagnostics->session, &SQL_MARKER, schema, &hint);
    /* The error for a publication already has a hint. */
    if (diagnostics->result.cause != QBR_CAUSE_REFUSED || !diagnostics->result.hint[0])
        qb_error_set_hint(&diagnostics->result, "have the database's owner run: %s",
                          qb_buffer_get_text(&hint));
    qb_buffer_free(&hint);
    report_result(diagnostics, "marker", severity);
}

void sql_run_diagnostics(sql_session *session, const sql_table_config *config,
                         sql_report_fn *report, void *context)
{
    diagnostics_state diagnostics = {
        .session = session, .config = *config, .report = report, .context = context};
    const char *reason = nullptr;
    diagnostics.config.dry_run = true;
    qb_error_set(&diagnostics.result, QBR_CAUSE_OTHER, "%s, at %s",
                 *session->dialect->product ? session->dialect->product
                                            : "a database of another kind",
                 session->connection->address);
    report_result(&diagnostics, "connection", SQL_SEVERITY_OK);
    report_text(&diagnostics, "durability",
                session->warning ? SQL_SEVERITY_WARNING : SQL_SEVERITY_OK,
                session->warning ? session->warning : "commits are synced to disk");
    if (config->table && check_table(&diagnostics)) {
        const bool can_offer = check_offer(&diagnostics);
        if (!check_take(&diagnostics) && !can_offer)
            report_text(&diagnostics, "rights", SQL_SEVERITY_ERROR,
                        "the table can be neither offered from nor taken into");
    }

    const bool prepares =
        sql_would_prepare(session, &diagnostics.table, config->commit_mode, &reason);
    qb_error_set(&diagnostics.result, QBR_CAUSE_OTHER, "%s, because %s", prepares ? "xa" : "marker",
                 prepares ? "the database can prepare transactions" : reason);
    report_result(&diagnostics, "commit", SQL_SEVERITY_OK);
    if (!prepares)
        check_marker(&diagnostics);
    sql_table_free(&diagnostics.table);
}
