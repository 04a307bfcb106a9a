/* Claims and leases the messages of a local queue. The queue's source and consumer are built on a
 * reader, as are the server's leases and a broker's retry queue. Calls must not overlap, except for
 * local_reader_dispose() and local_reader_interrupt(). */
#ifndef QB_LOCAL_READER_H
#define QB_LOCAL_READER_H

#include "core/disposition.h"
#include "core/source.h"
#include "local/claim.h"

typedef struct local_reader_options {
    const qb_conditions *conditions; /* nullptr selects every message. */
    qb_order order;
    /* Leased messages are only transferred, so none can be the cause of the caller's death. */
    bool is_mover;
    bool is_atomic;          /* See qb_source_options. */
    bool keeps_transactions; /* See qb_source. */
    /* Leased messages are disposed of in order, so a lease can have several of one group. */
    bool leases_whole_groups;
    bool stops_at_run;   /* Claims only what precedes the first atomic run. Allows no selector. */
    bool is_read_only;   /* A peek also shows the messages that their groups block. */
    bool holds_groups;   /* See store_branch_hold_groups(). */
    const qb_exit *exit; /* nullptr if the messages are received. */
} local_reader_options;

qbr_status local_reader_open(local_reader **out, qb_store *store, const qb_queue *queue,
                             const local_reader_options *options, qbr_error *error);

/** Releases the leases. Accepts nullptr. */
void local_reader_close(local_reader *reader);

/** Whether a rejected message stays in the queue, because the message is a dead letter already. */
bool local_reader_retains_rejected(const local_reader *reader);

/** With `stops_at_run`, whether the last claim found an atomic run in the queue. */
bool local_reader_has_found_run(const local_reader *reader);

/** Existing leases remain valid. */
qbr_status local_reader_set_conditions(local_reader *reader, const qb_conditions *conditions,
                                       qbr_error *error);

/** The branches that are prepared for @p run, of a peer, do not block this reader's groups. */
void local_reader_set_peer_run(local_reader *reader, const xa_id *run);

/** Returns the queue's depth at the time of opening, or -1 if there are conditions. */
int64_t local_reader_count_messages(const local_reader *reader);

/* Batches: see qb_source_ops. */

qbr_status local_reader_claim(local_reader *reader, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error);
qbr_status local_reader_dispose_rejected(local_reader *reader, xa_tx *tx, qb_batch *batch,
                                         qbr_error *error);

local_claim_end local_reader_get_claim_end(const local_reader *reader);
void local_reader_on_committed(local_reader *reader, const qb_batch *batch, local_claim_end end);
void local_reader_rewind(local_reader *reader);

/* Leases: see qb_consumer_ops. */

qbr_status local_reader_lease(local_reader *reader, const xa_id *run, qb_limits limits,
                              const qb_set *excluded_ids, qb_batch *batch, qbr_error *error);
qbr_status local_reader_dispose(const local_reader *reader, xa_tx *tx, qb_item *item,
                                const qb_disposition *disposition, qbr_error *error);

/** Makes local_reader_close() mark the leased messages as poison candidates. */
void local_reader_mark_crashed(local_reader *reader);

/* Waiting. */

/** The event and deadline of local_reader_wait(). Remains valid after the reader is closed. */
typedef struct qb_wait_condition {
    qb_event *event;
    uint32_t observed_sequence;
    int64_t wake_at;          /* Wall-clock deadline, or 0 for none. */
    int64_t earliest_wake_at; /* On the monotonic clock. */
} qb_wait_condition;

qb_wait_condition local_reader_get_wait_condition(const local_reader *reader);

/** Returns true if there may be more messages, or false if @p timeout_ms elapsed. */
bool qb_wait_for_condition(const qb_wait_condition *condition, int64_t timeout_ms);

void local_reader_wait(const local_reader *reader, int64_t timeout_ms, const qb_event *stop);
void local_reader_interrupt(const local_reader *reader);
void local_reader_run_idle_tasks(local_reader *reader);

#endif
