/* The receiver's copy of a peer's atomic run. A branch holds the messages, invisibly, across
 * requests and restarts. The sender keeps the originals until that branch commits, so a staged run
 * that cannot be continued is discarded and sent again. */
#ifndef QB_STORE_QUEUE_STAGED_RUN_H
#define QB_STORE_QUEUE_STAGED_RUN_H

#include "store/queue/queue.h"

/** A sender has at most one staged run for each address. Naming another run discards that one. */
typedef struct staged_run {
    qb_store *store;
    const char *token, *node, *address;
    int64_t queue_id;
    int64_t id;
    int64_t message_count;
    int64_t routing; /* Set by staged_run_read_routing(). */
} staged_run;

/** Sets `run->routing` to a hash of the queue's subscriptions. Call this function before the
 * messages are routed. A change restarts the run, so that no subscriber gets a part of it. */
qbr_status staged_run_read_routing(staged_run *run, qbr_error *error);

/** The messages of a run between two of the sender's positions. */
typedef struct staged_batch {
    int64_t start_position, end_position;
    int64_t message_count;
    pack_writer packs;
} staged_batch;

/** Durably appends @p batch if the staged messages end at its start. Either way, sets @p position
 * to where they then end, which is 0 if there are none. */
qbr_status staged_run_append(const staged_run *run, const staged_batch *batch, int64_t *position,
                             qbr_error *error);

/** Durably prepares the complete @p run as the subordinate branch @p xid. */
qbr_status staged_run_prepare(const staged_run *run, qb_span xid, qbr_error *error);

/** Inside a write, makes the prepared branch @p owner_id staged again. Returns false if that branch
 * has no staged run. */
bool staged_run_undo_prepare(store_db *db, int64_t owner_id);

#endif
