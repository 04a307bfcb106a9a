/* An atomic run in the outgoing queue of a peer's queue, as its forwarder sees it. The messages
 * stay in that queue until one transaction removes them all. */
#ifndef QB_STORE_QUEUE_OUTGOING_RUN_H
#define QB_STORE_QUEUE_OUTGOING_RUN_H

#include "core/batch.h"
#include "store/queue/queue.h"

typedef struct outgoing_run {
    qb_store *store;
    const qb_queue *queue;
    int64_t id;                   /* 0 if there is no run. */
    int64_t message_count, bytes; /* When the run was committed. */
    int64_t read_pack;            /* Changes while a forwarder reads the run. */
} outgoing_run;

/** Finds the first committed run of @p queue that is not delayed. @p queue must outlive @p out. */
qbr_status outgoing_run_find(outgoing_run *out, qb_store *store, const qb_queue *queue,
                             qbr_error *error);

/** Checks that every message of @p run is ready. Fails with QBR_ITEM if one has expired or left the
 * queue, and with QBR_TRANSIENT if one is delayed, blocked or held. */
qbr_status outgoing_run_check_ready(const outgoing_run *run, qbr_error *error);

/** Replaces the items of @p batch with the ready messages of the packs after @p position, which
 * starts at 0, and advances @p position. Exceeds @p limits by at most one pack. */
qbr_status outgoing_run_read(const outgoing_run *run, qb_limits limits, int64_t *position,
                             qb_batch *batch, qbr_error *error);

/** Inside a write, gives every message of @p run to the branch @p owner_id, or fails. */
qbr_status outgoing_run_claim(store_db *db, const outgoing_run *run, int64_t owner_id,
                              qbr_error *error);

/** Like outgoing_run_read(), and durably dead-letters the messages of @p batch. */
qbr_status outgoing_run_dead_letter(const outgoing_run *run, const char *reason, qb_limits limits,
                                    int64_t *position, qb_batch *batch, qbr_error *error);

/** Deletes the record of @p run. Any remaining messages become ordinary messages. */
qbr_status outgoing_run_delete(const outgoing_run *run, qbr_error *error);

/** Like outgoing_run_delete(), but fails with QBR_TRANSIENT if any message remains. */
qbr_status outgoing_run_delete_empty(const outgoing_run *run, qbr_error *error);

#endif
