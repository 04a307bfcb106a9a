#include "sql/commit/marker.h"

#include <inttypes.h>
#include <stdio.h>

#include "message/message.h"

#define FORMAT "1"

const sql_system_table SQL_MARKER = {"qbridge_marker", "marker.sql", .ignores_search_path = false};

/* The key of a row of the table. */
typedef struct marker_key {
    xa_name run;
    char number[24];
} marker_key;

static marker_key make_marker_key(const xa_id *id)
{
    marker_key key = {.run = xa_id_format(id, XA_RUN)};
    snprintf(key.number, sizeof key.number, "%" PRIu64, id->number);
    return key;
}

static qbr_status insert_marker(sql_session *session, const char *table, const marker_key *key,
                                const char *outcome, qbr_error *error)
{
    sql_statement statement = {.is_reused = true, .effect = sql_expect_exactly(SQL_INSERT_ROWS, 1)};
    const qbr_status status = sql_execute_template(
        session, "INSERT INTO {table} (run, seq, outcome) VALUES ({:run}, {:number}, {:outcome})",
        SQL_VARS({"table", table}, {"run", key->run.text}, {"number", key->number},
                 {"outcome", outcome}),
        &statement, error);
    if (status == QBR_ITEM && statement.failed)
        qb_error_add_prefix(error, "cannot write to table %s", table);
    return status;
}

static qbr_status read_cell(sql_session *session, const char *query, const char *table,
                            const marker_key *key, const char **cell, qb_arena *arena,
                            qbr_error *error)
{
    sql_rows rows = {.arena = arena};
    const qbr_status status = sql_fetch_rows(
        session, query, SQL_VARS({"table", table}, {"run", key->run.text}, {"number", key->number}),
        &rows, error);
    *cell = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static qbr_status read_outcome(sql_session *session, const char *table, const marker_key *key,
                               const char **outcome, qb_arena *arena, qbr_error *error)
{
    return read_cell(session, "SELECT outcome FROM {table} WHERE run = {:run} AND seq = {:number}",
                     table, key, outcome, arena, error);
}

/* Commits a row unless one with @p key has committed. Waits for any open transaction that has
 * inserted that key. */
static qbr_status insert_if_absent(sql_session *session, const char *table, const marker_key *key,
                                   const char *outcome, qbr_error *error)
{
    const char *stored_outcome = nullptr;
    qbr_error recheck_error;
    qbr_status status = sql_begin_transaction(session, nullptr, false, error);
    if (status == QBR_OK)
        status = insert_marker(session, table, key, outcome, error);
    if (status == QBR_OK)
        status = sql_commit_transaction(session, error);
    sql_rollback_transaction(session);
    /* Drivers report a duplicate key in different ways, so check whether the row exists. */
    if (status == QBR_OK || (read_outcome(session, table, key, &stored_outcome, &session->arena,
                                          &recheck_error) == QBR_OK &&
                             stored_outcome))
        return QBR_OK;
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

/* The row that identifies the table reads "<format> <uuid>". */
qbr_status sql_marker_get_id(sql_session *session, const char *table, bool create, qb_buffer *out,
                             qbr_error *error)
{
    static const marker_key key = {{"format"}, "0"};
    const char *label = nullptr;
    qbr_status status = read_outcome(session, table, &key, &label, &session->arena, error);
    if (status == QBR_OK && !label && create) {
        char new_label[sizeof FORMAT + QB_ID_TEXT_SIZE] = FORMAT " ";
        qb_id_generator generator = {0};
        const qb_id id = qb_id_generate(&generator);
        qb_id_format(&id, new_label + sizeof FORMAT);
        if ((status = insert_if_absent(session, table, &key, new_label, error)) == QBR_OK)
            status = read_outcome(session, table, &key, &label, &session->arena, error);
    }
    if (status != QBR_OK) {
        qb_error_add_prefix(error, "cannot use table %s", table);
        return status;
    }
    if (!label)
        return qb_fail(error, QBR_FAILED, "table %s has been emptied", table);
    if (!qb_span_starts_with(qb_span_from_text(label), FORMAT " "))
        return sql_system_table_fail_format(table, (qb_span){label, strcspn(label, " ")}, FORMAT,
                                            error);
    qb_buffer_add_text(out, label + sizeof FORMAT);
    return QBR_OK;
}

/* Commits the "begun" row of @p run. A run's rows that are not "aborted" have no gaps above the
 * lowest, which is initially this row. So a missing marker proves an abort only if there is such a
 * row below the marker. */
qbr_status sql_marker_register_run(xa_resource *resource, const xa_id *run, qbr_error *error)
{
    const marker_key key = make_marker_key(run);
    return insert_if_absent((sql_session *)resource, resource->locator.detail, &key, "begun",
                            error);
}

/* Sets @p previous_number to the run's highest number below `key->number` that is not "aborted", or
 * to nullptr. */
static qbr_status read_previous_number(sql_session *session, const marker_key *key,
                                       const char **previous_number, qb_arena *arena,
                                       qbr_error *error)
{
    return read_cell(session,
                     "SELECT MAX(seq) FROM {table} WHERE run = {:run} AND seq < {:number}"
                     " AND outcome <> 'aborted'",
                     session->resource.locator.detail, key, previous_number, arena, error);
}

qbr_status sql_marker_write(xa_resource *resource, qbr_error *error)
{
    sql_session *session = (sql_session *)resource;
    const marker_key key = make_marker_key(&session->id);
    sql_defer_version_check(session);
    qbr_status status = insert_marker(session, resource->locator.detail, &key, "committed", error);
    if (status == QBR_OK)
        status = sql_get_version_check_result(session, error);
    /* A failed marker insert is not an item error. */
    return status == QBR_ITEM && !session->change.failed ? qb_error_set_status(error, QBR_FAILED)
                                                         : status;
}

qbr_status sql_marker_commit(xa_resource *resource, qbr_error *error)
{
    sql_session *session = (sql_session *)resource;
    const qbr_status status = sql_commit_transaction(session, error);
    if (status == QBR_OK && sql_check_replicated(session, error) != QBR_OK)
        return qb_error_set_status(error, QBR_UNKNOWN);
    /* Only a constraint violation is certainly a rollback. Otherwise the marker shows the
     * outcome. */
    if (status == QBR_OK || status == QBR_ITEM)
        return status;
    sql_rollback_transaction(session);
    if (status == QBR_FAILED)
        error->cause = QBR_CAUSE_REFUSED;
    return qb_error_set_status(error, QBR_UNKNOWN);
}

qbr_status sql_marker_query_outcome(xa_resource *resource, const xa_id *id, xa_marker_state *out,
                                    qbr_error *error)
{
    sql_session *session = (sql_session *)resource;
    const char *table = resource->locator.detail;
    const marker_key key = make_marker_key(id);
    const char *outcome = nullptr;
    const char *previous_number = nullptr;
    if (insert_if_absent(session, table, &key, "aborted", error) != QBR_OK ||
        read_outcome(session, table, &key, &outcome, &session->arena, error) != QBR_OK ||
        read_previous_number(session, &key, &previous_number, &session->arena, error) != QBR_OK ||
        sql_await_replication(session, error) != QBR_OK)
        return error->status;
    if (!outcome)
        return qb_fail(error, QBR_FAILED, "a row of %s exists but cannot be read", table);
    *out = strcmp(outcome, "committed") == 0 ? XA_HAS_MARKER
           : previous_number                 ? XA_NEVER_COMMITTED
                                             : XA_MARKER_UNKNOWN;
    return QBR_OK;
}

qbr_status sql_marker_forget(xa_resource *resource, const xa_id *last, qbr_error *error)
{
    sql_session *session = (sql_session *)resource;
    const marker_key key = make_marker_key(last);
    const char *min_retained_number = "9223372036854775807";
    qb_arena arena = {0};
    qbr_status status =
        last->number > 0 ? read_previous_number(session, &key, &min_retained_number, &arena, error)
                         : QBR_OK;
    if (status == QBR_OK && min_retained_number)
        status = sql_execute_template(
            session, "DELETE FROM {table} WHERE run = {:run} AND seq < {:number}",
            SQL_VARS({"table", resource->locator.detail}, {"run", key.run.text},
                     {"number", min_retained_number}),
            nullptr, error);
    qb_arena_free(&arena);
    return status;
}
