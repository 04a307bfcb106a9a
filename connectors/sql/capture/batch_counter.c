#include "sql/capture/batch_counter.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>

#include "format/id.h"
#include "sql/commit/session_pool.h"
#include "store/catalog/sync_counters.h"
#include "store/queue/branch.h"
#include "tm/crash_point.h"

/* In a row of the counter, `source` has the counter's id and `reached` the count. */
#define COUNTER_LOG "'{log_name}_sent'"
#define SELECT_COUNTER "SELECT source, reached FROM {registry} WHERE log = " COUNTER_LOG
#define DELETE_COUNTER "DELETE FROM {registry} WHERE log = " COUNTER_LOG
#define LOG_VARS(log)                                                                              \
    {"registry", (log)->registry},                                                                 \
    {                                                                                              \
        "log_name", (log)->name                                                                    \
    }

enum {
    INTEGER_TEXT_SIZE = 24,
    DELETED_ID = -1 /* Of a source's counter that is being deleted. */
};

typedef struct counter_pair {
    qb_sync_counter_key key; /* With the id of the source's counter, or 0. */
    int64_t source_count;
    unsigned row_count;
    qb_sync_counter_summary node;
} counter_pair;

static bool is_single_writer(const sql_session *session)
{
    return session->dialect->overlap == SQL_OVERLAP_SINGLE_WRITER;
}

static unsigned get_row_count(const sql_session *session)
{
    return is_single_writer(session) ? 1 : QB_MAX_WORKERS;
}

static qb_sync_counter_key make_key(const sync_log *log)
{
    return (qb_sync_counter_key){.destination = log->destination,
                                 .database_id = (int64_t)log->database_hash};
}

/* A cell that is not an integer only makes the counters differ. */
static bool add_counter_row(void *context, const qb_span *cells, size_t)
{
    counter_pair *pair = context;
    int64_t batch_count = 0;
    qb_span_to_int(cells[0], &pair->key.id);
    qb_span_to_int(cells[1], &batch_count);
    pair->row_count++;
    (void)ckd_add(&pair->source_count, pair->source_count, batch_count);
    return true;
}

static qbr_status read_counters(sync_log *log, const char *query, counter_pair *out,
                                qbr_error *error)
{
    *out = (counter_pair){.key = make_key(log)};
    if (sql_execute_template(log->session, query, SQL_VARS(LOG_VARS(log)),
                             &(sql_statement){.on_row = add_counter_row, .context = out},
                             error) != QBR_OK ||
        qb_sync_counter_summarize(log->options.store, &out->key, &out->node, error) != QBR_OK)
        return error->status;
    if (out->node.has_prepared_branch)
        return qb_fail(error, QBR_TRANSIENT, "an earlier batch of this sync is not resolved yet");
    return QBR_OK;
}

static bool are_equal(const sync_log *log, const counter_pair *pair)
{
    return pair->node.is_only_id && pair->node.batch_count == pair->source_count &&
           pair->row_count == get_row_count(log->session);
}

/* Whether a difference proves a restore. A crash can leave only the node with a new counter, or
 * either side with one that is being deleted. */
static bool is_counter_in_use(const counter_pair *pair)
{
    return pair->row_count > 0 ? pair->key.id != DELETED_ID : pair->node.batch_count > 0;
}

/* Reads @p pair again under a lock, which fails while the source has a prepared batch whose
 * increment is not visible yet. */
static qbr_status record_restore(sync_log *log, counter_pair *pair, qbr_error *error)
{
    const char *query =
        is_single_writer(log->session) ? SELECT_COUNTER : SELECT_COUNTER " FOR UPDATE NOWAIT";
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = read_counters(log, query, pair, error);
    if (status == QBR_OK && !are_equal(log, pair))
        status = sync_record_log_gap(log, error);
    return sync_end_transaction(log, status, error);
}

static int64_t generate_counter_id(void)
{
    const qb_id random = qb_id_generate(&(qb_id_generator){0});
    return (int64_t)(qb_span_hash((qb_span){(const char *)random.bytes, QB_ID_SIZE}, 0) >> 1 | 1);
}

static qbr_status create_source_counter(sync_log *log, int64_t id, qbr_error *error)
{
    char id_text[INTEGER_TEXT_SIZE];
    char index[INTEGER_TEXT_SIZE];
    snprintf(id_text, sizeof id_text, "%" PRId64, id);
    const sql_var *vars = SQL_VARS(LOG_VARS(log), {"destination", log->destination},
                                   {"id", id_text}, {"index", index});
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = sql_execute_template(log->session, DELETE_COUNTER, vars, nullptr, error);
    for (unsigned i = 0; i < get_row_count(log->session) && status == QBR_OK; i++) {
        snprintf(index, sizeof index, "%u", i);
        status = sql_execute_template(
            log->session,
            "INSERT INTO {registry} (id, log, destination, source, state, reached, definition)"
            " VALUES ({index}, " COUNTER_LOG ", {:destination}, '{id}', 'counter', '0', '')",
            vars, &(sql_statement){.effect = sql_expect_exactly(SQL_INSERT_ROWS, 1)}, error);
    }
    return sync_end_transaction(log, status, error);
}

static void report_restore(const sync_log *log, const counter_pair *pair)
{
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER,
                 "the database has sent %" PRId64 " batches and this node has received %" PRId64
                 ", so one of them was restored or replaced",
                 pair->source_count, pair->node.batch_count);
    if (pair->source_count == pair->node.batch_count)
        qb_error_set(&line, QBR_CAUSE_OTHER,
                     "the batch counters of the database and this node have different ids, so one "
                     "of them was restored or replaced");
    log->options.warn(log->options.context, line.message);
}

qbr_status sync_check_batch_counter(sync_log *log, int64_t *id, bool *is_restored, qbr_error *error)
{
    counter_pair pair;
    if (read_counters(log, SELECT_COUNTER, &pair, error) != QBR_OK)
        return error->status;
    const bool is_in_use = is_counter_in_use(&pair);
    if (is_in_use && !are_equal(log, &pair) && record_restore(log, &pair, error) != QBR_OK)
        return error->status;
    if (are_equal(log, &pair)) {
        *id = pair.key.id;
        /* The database has moved, as by a failover or by renaming its file. */
        return pair.node.has_other_database ? qb_sync_counter_replace(log->options.store, &pair.key,
                                                                      *id, pair.source_count, error)
                                            : QBR_OK;
    }
    *is_restored = is_in_use;
    if (is_in_use && log->captures.count > 0)
        report_restore(log, &pair);
    *id = generate_counter_id();
    /* After a crash at either point the counters differ, and any gap is already recorded. */
    xa_mark_crash_point("gap-recorded");
    if (qb_sync_counter_replace(log->options.store, &pair.key, *id, 0, error) != QBR_OK)
        return error->status;
    xa_mark_crash_point("counter-replaced");
    return create_source_counter(log, *id, error);
}

/* The statement is deferred, to save a round trip. If it updates no row, the counters differ. */
qbr_status sync_count_batch(const sync_log *log, int64_t id, qb_session *row_session, xa_tx *tx,
                            qbr_error *error)
{
    sql_session *session = sql_worker_get_session((const sql_worker *)row_session);
    store_branch *branch = nullptr;
    char index[INTEGER_TEXT_SIZE];
    if (store_branch_get_or_create(&branch, log->options.store, tx, error) != QBR_OK)
        return error->status;
    store_branch_count_batch(branch, id);
    snprintf(index, sizeof index, "%u", (unsigned)row_session->index % get_row_count(session));
    sql_defer_statement(session,
                        "UPDATE {registry} SET reached = CAST(reached AS DECIMAL(19)) + 1 WHERE "
                        "log = " COUNTER_LOG " AND id = {index}",
                        SQL_VARS(LOG_VARS(log), {"index", index}));
    return QBR_OK;
}

qbr_status sync_delete_batch_counter(sync_log *log, qbr_error *error)
{
    const qb_sync_counter_key key = make_key(log);
    char id[INTEGER_TEXT_SIZE];
    snprintf(id, sizeof id, "%d", DELETED_ID);
    if (sql_execute_template(log->session,
                             "UPDATE {registry} SET source = '{id}' WHERE log = " COUNTER_LOG,
                             SQL_VARS(LOG_VARS(log), {"id", id}), nullptr, error) != QBR_OK ||
        qb_sync_counter_replace(log->options.store, &key, 0, 0, error) != QBR_OK)
        return error->status;
    return sql_execute_template(log->session, DELETE_COUNTER, SQL_VARS(LOG_VARS(log)), nullptr,
                                error);
}
