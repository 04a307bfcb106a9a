/* The internal definition of a move. endpoints.c opens its source and sink, and job.c runs the
 * move. */
#ifndef QB_JOB_JOB_H
#define QB_JOB_JOB_H

#include <qbridge/move.h>

#include "forward/forwarder.h"
#include "job/export_state.h"
#include "sql/capture/sync.h"
#include "sql/replica/settings.h"

struct qbr_move {
    qbr_node *node;
    qbr_move_options options;
    move_engine engine;
    /* For QBR_SYNC, one of these is the engine's source. */
    struct sync_source *sync;
    struct wal_source *wal;
    struct sync_reporter *reporter; /* While a sync runs. */
    sync_header_limits header_limits;
    sql_replica_settings replica_settings;
    bool started;
    char run_id[QB_ID_TEXT_SIZE];
    export_state export; /* With `options.keep`. */
    qb_buffer headers;
    queue_location to;
    qb_admin *probe; /* Open if `to` is on a broker. Interrupted by qbr_move_stop(). */
    qb_target_queue_kind target_queue_kind;
    qb_forwarder forwarder; /* For QBR_FORWARD, or if move_needs_forwarder(). */
};

static inline bool move_is_uninstall_only(const qbr_move_options *options)
{
    return options->job == QBR_SYNC && options->remove && options->allow_loss;
}

/** Whether the job fills outgoing queues, or may do so through a topic. */
static inline bool move_needs_forwarder(const qbr_move *move)
{
    return move->to.is_remote || move->to.queue.is_topic;
}

/** Sets `to`, and except for QBR_FORWARD the engine's source and sink. */
qbr_status move_open_endpoints(qbr_move *move, qbr_error *error);

sql_table_config move_make_table_config(const qbr_move *move);

/** Sets `header_limits` for the destination @p queue, or for an unknown one if that is nullptr. */
void move_set_header_limits(qbr_move *move, const qb_queue *queue);

/** Sets the engine's source for QBR_SYNC, which move_run_sync() may replace. */
qbr_status move_open_sync(qbr_move *move, qbr_error *error);

qbr_status move_run_sync(qbr_move *move, qbr_error *error);

/* These two are callbacks of move_engine, whose context is a qbr_move. */
void export_on_batch(void *context, const qb_batch *batch, bool is_first);
qbr_status export_before_commit(void *context, xa_tx *tx, bool *should_commit, qbr_error *error);

/** Called once @p move has ended, and only its exit remains. */
void export_finish(qbr_move *move, bool has_succeeded);

/** Passes @p line to the node of the qbr_move @p move. */
void move_log_warning(void *move, const char *line);

#endif
