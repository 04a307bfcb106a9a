/* A connection, with its settings and the state of its transaction. */
#ifndef QB_SQL_CORE_SESSION_H
#define QB_SQL_CORE_SESSION_H

#include "base/arena.h"
#include "base/vector.h"
#include "sql/core/builder.h"
#include "tm/resource.h"

enum {
    SQL_MAX_DEFERRED = 12
};

typedef struct sql_session {
    /* Set by sql_init_resource(). Must be first: its methods cast this member to the session. */
    xa_resource resource;
    sql_connection *connection;
    const sql_dialect *dialect;
    qb_arena arena;

    /* Properties of the server. */
    const char *identity;
    const char *history;
    const char *user;
    const char *warning; /* About its durability, or nullptr. */
    int64_t prepare_slots;
    int64_t max_statement_bytes; /* 0 if unknown. */
    bool has_synchronous_standby;
    int64_t transaction_timeout_ms; /* The server may end the session after this, or 0. */

    bool is_read_only;              /* See sql_session_open_read_only(). */
    bool accepts_unprotected;       /* See sql_table.is_unprotected. */
    bool has_disabled_foreign_keys; /* See replica/side_effects.h. */
    /* Table descriptions must be valid in any other session, and need not show what changing a row
     * does. The session may describe many tables. */
    bool for_triggers;

    /* Totals of the statements that had an sql_effect, and of bulk loads. */
    int64_t change_count;
    int64_t changed_row_count;

    xa_id id;            /* Of the current branch. */
    char run[24];        /* A run in decimal, as the parameter of a deferred statement. */
    bool in_branch;      /* The transaction is a two-phase branch. */
    bool in_tx;          /* Set by sql_begin_transaction(), possibly before BEGIN is sent. */
    bool is_tx_sent;     /* BEGIN has been sent to the server. */
    int64_t tx_start_ms; /* When BEGIN was sent, on the monotonic clock. */
    /* Nothing has run since a rollback to the savepoint of sql_set_savepoint(). */
    bool at_savepoint;
    /* The table that transactions depend on, if any, and the version that they expect. */
    const char *table;
    uint64_t table_version;
    uint64_t observed_version;
    /* 1 + the index in `deferred` of the version check's last statement, or 0. */
    size_t check_end;
    size_t check_count; /* The number of statements in the version check. */
    struct {
        size_t end; /* 1 + the index of the change in `deferred`, or 0. */
        sql_effect effect;
        bool failed, has_count_mismatch;
    } change; /* See sql_defer_change(). */

    size_t deferred_count;
    sql_builder deferred[SQL_MAX_DEFERRED];
    /* For each of `deferred`, where to store the number that the statement selects, or nullptr. */
    int64_t *deferred_outputs[SQL_MAX_DEFERRED];
    sql_builder builder;
    QB_VECTOR(sql_statement) statements;
} sql_session;

/** The whole result of a small query. Each cell ends in a NUL. Must be zero-initialized. */
typedef struct sql_rows {
    qb_arena *arena;
    qb_span_vector cells;
    size_t width;
    size_t count;
    bool is_reused; /* For sql_fetch_rows(): see sql_statement. */
} sql_rows;

qbr_status sql_session_open(sql_session **out, sql_connect_fn *connect, const char *address,
                            qbr_error *error);
/** Like sql_session_open(), for a caller that changes nothing. Also accepts a standby, a read-only
 * role, and settings that could lose a commit. */
qbr_status sql_session_open_read_only(sql_session **out, sql_connect_fn *connect,
                                      const char *address, qbr_error *error);
/** Creates a session on @p connection, which is closed on failure. */
qbr_status sql_session_start(sql_session **out, sql_connection *connection, qbr_error *error);

void sql_session_close(sql_session *session);

/** Defers the dialect's settings. */
void sql_defer_setup(sql_session *session);

/** Queues a statement, to be sent with the next statement that runs. */
void sql_defer_statement(sql_session *session, const char *template, const sql_var *vars);

/** Makes the most recently deferred statement store its selected number in @p number. */
void sql_set_deferred_output(sql_session *session, int64_t *number);

/** Defers a transaction's last change, which must have @p effect, to be sent with the version check
 * and the prepare or marker. Takes the statement from @p builder. Returns false, and defers
 * nothing, if that would save no round trip. */
bool sql_defer_change(sql_session *session, sql_builder *builder, sql_effect effect);

/** Defers a query for the version of `session->table`. A transaction does this last, when its locks
 * prevent changes to the definition. */
void sql_defer_version_check(sql_session *session);

/** After the query of sql_defer_version_check() has run, fails with QBR_CAUSE_OUTDATED if the table
 * has changed. */
qbr_status sql_get_version_check_result(const sql_session *session, qbr_error *error);

/** Runs the version check immediately, and returns sql_get_version_check_result(). */
qbr_status sql_check_table_version(sql_session *session, qbr_error *error);

/** Runs @p template with the variables of the branch @p id, or defers the template if @p statement
 * is nullptr. */
qbr_status sql_run_on_branch(sql_session *session, const char *template, const xa_id *id,
                             sql_statement *statement, qbr_error *error);

/** Starts a transaction. BEGIN may be deferred until the next statement. @p id is nullptr for a
 * transaction that is not part of a run. */
qbr_status sql_begin_transaction(sql_session *session, const xa_id *id, bool prepares,
                                 qbr_error *error);

/** Starts a transaction that is only rolled back, with the dialect's @p steps. */
qbr_status sql_begin_read(sql_session *session, const sql_steps steps, const sql_var *vars,
                          qbr_error *error);

/** These enclose the application's own SQL in an open transaction. sql_end_application_work() fails
 * with QBR_ITEM if that transaction has been aborted or ended. */
qbr_status sql_begin_application_work(sql_session *session, qbr_error *error);
qbr_status sql_end_application_work(sql_session *session, qbr_error *error);

/** Commits in one phase. After a failure, roll back. */
qbr_status sql_commit_transaction(sql_session *session, qbr_error *error);

/** Releases the lock by which recovery identifies the session as its run's. */
void sql_release_run_lock(sql_session *session);

/** Rolls back the open transaction, if any. Returns false if the connection is lost. */
bool sql_rollback_transaction(sql_session *session);

/** Inserts rows with the driver's bulk load, and checks the affected row count. */
qbr_status sql_run_load(sql_session *session, sql_bulk_load *load, qbr_error *error);

/** Returns once the commits so far have reached the synchronous standbys. No transaction is open.
 */
qbr_status sql_await_replication(sql_session *session, qbr_error *error);

/** After a commit: fails if the server may have stopped waiting for its synchronous standbys. */
qbr_status sql_check_replicated(sql_session *session, qbr_error *error);

/** Runs the deferred statements and then @p statements, and checks the effect of each. */
qbr_status sql_run_statements(sql_session *session, sql_statement *statements, size_t count,
                              qbr_error *error);

/** Runs the SQL in @p builder. @p statement supplies the options and receives the results. */
qbr_status sql_run_builder(sql_session *session, sql_builder *builder, sql_statement *statement,
                           qbr_error *error);

/** Runs @p template. @p statement, which may be nullptr, supplies the options and receives the
 * results. */
qbr_status sql_execute_template(sql_session *session, const char *template, const sql_var *vars,
                                sql_statement *statement, qbr_error *error);

/** Replaces @p rows with the result of a template, in `rows->arena`. Free `rows->cells`. */
qbr_status sql_fetch_rows(sql_session *session, const char *template, const sql_var *vars,
                          sql_rows *rows, qbr_error *error);

/** An sql_row_fn that appends to an sql_rows. */
bool sql_collect_row(void *context, const qb_span *cells, size_t count);

/** An sql_row_fn that chains sql_hash_cells() through the uint64_t at @p hash. */
bool sql_hash_row(void *hash, const qb_span *cells, size_t count);

/** The text of a cell, or nullptr. */
const char *sql_get_cell(const sql_rows *rows, size_t row, size_t column);

/** Whether the comma-separated list @p traits, which may be nullptr, contains @p name. */
bool sql_has_trait(const char *traits, const char *name);

/** The text of a file in the dialect's directory under schemas/. */
const char *sql_get_dialect_file(const sql_dialect *dialect, const char *name);

/** With @p use_savepoints these enclose a call, so that an item error rolls back only that call. If
 * the error has aborted the whole transaction, its cause becomes QBR_CAUSE_OVERTAKEN. */
void sql_set_savepoint(sql_session *session, bool use_savepoints);
qbr_status sql_end_savepoint(sql_session *session, bool use_savepoints, qbr_status status,
                             qbr_error *error);

/** Whether sql_end_savepoint(), which returned @p status, has rolled back only the enclosed call.
 */
static inline bool sql_has_rolled_back(qbr_status status, const qbr_error *error)
{
    return status == QBR_ITEM && error->cause != QBR_CAUSE_OVERTAKEN;
}

/** Ends the savepoint around an optional call. A failure is rolled back and ignored, unless the
 * failure has aborted the transaction. */
qbr_status sql_end_optional_savepoint(sql_session *session, qbr_status status, qbr_error *error);

/** Returns the index of the row, out of @p count, at which the last statement failed, or SIZE_MAX.
 * The result is only a hint. Must be called before sql_end_savepoint(). */
size_t sql_get_failed_row(sql_session *session, size_t count);

/** Returns the result of the dialect's `get_data_version`, or -1. A failure is left for the next
 * statement to report. */
int64_t sql_get_data_version(sql_session *session);

#endif
