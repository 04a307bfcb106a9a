/* The state that a table's source and sink share: a session for each worker, the table's
 * description, and the commit protocol. */
#ifndef QB_SQL_COMMIT_SESSION_POOL_H
#define QB_SQL_COMMIT_SESSION_POOL_H

#include "sql/commit/inbox.h"
#include "sql/commit/offsets.h"
#include "sql/core/document_schema.h"
#include "sql/core/endpoints.h"

typedef struct sql_session_pool sql_session_pool;

/** The first member of the qb_session of a table's source or sink. */
typedef struct sql_worker {
    qb_session base;
    sql_session *session; /* Unused by session 0, which has the pool's `first_session`. */
} sql_worker;

struct sql_session_pool {
    union {
        qb_endpoint endpoint;
        qb_source source;
        qb_sink sink;
    };
    sql_table_config config;
    sql_session *first_session; /* Also describes the table, and resolves branches. */
    sql_table table;
    sql_document_schema document_schema;
    sql_inbox inbox;
    sql_offsets offsets;
    const char *replica_name; /* For an apply, the destination of its offsets. */
    bool is_described;
    bool prepare_disabled; /* A prepare has failed with QBR_CAUSE_CANNOT_PREPARE. */
    /** Called each time the table has been described. May lower `endpoint.max_sessions`. */
    qbr_status (*plan)(sql_session_pool *self, qbr_error *error);
};

static inline sql_session *sql_worker_get_session(const sql_worker *worker)
{
    return worker->base.index == 0 ? ((sql_session_pool *)worker->base.endpoint)->first_session
                                   : worker->session;
}

/* The methods that sources and sinks share. */
qbr_status sql_session_pool_connect(qb_endpoint *self, qbr_error *error);
qbr_status sql_worker_connect(qb_session *self, qbr_error *error);
bool sql_session_pool_handle_error(qb_endpoint *self, qbr_error *error);
xa_resource *sql_session_pool_get_resource(qb_endpoint *self);
qbr_status sql_worker_deduplicate(qb_session *self, xa_tx *tx, qb_batch *batch, qbr_error *error);
qbr_status sql_worker_read_offsets(qb_session *self, const qb_stream *stream,
                                   qb_stored_offsets *out, qbr_error *error);
qbr_status sql_worker_write_offsets(qb_session *self, xa_tx *tx, const qb_offset_update *update,
                                    qbr_error *error);

/** Returns whether a job would use prepared transactions. If not, sets @p reason. */
bool sql_would_prepare(const sql_session *session, const sql_table *table, sql_commit_mode mode,
                       const char **reason);

void sql_worker_disconnect(sql_worker *worker);

/** Frees @p self, which is at the start of its allocation. */
void sql_session_pool_close(qb_endpoint *self);

/** Whether the change that @p batch makes to @p table can be deferred to its commit: no row can be
 * suppressed without an error, and the SQLSTATE alone shows whether a row caused an error. */
static inline bool sql_can_defer(const sql_table *table, const qb_batch *batch)
{
    return !batch->use_savepoints && !batch->cumulative && batch->offsets.count == 0 &&
           !table->has_triggers && table->supports_bulk_load && !table->has_parsed_type;
}

#endif
