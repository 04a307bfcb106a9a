/* Claims the messages of a queue on a peer, for its source and its consumer. Calls must not
 * overlap, except for remote_reader_dispose() and remote_reader_retain(). */
#ifndef QB_REMOTE_READER_H
#define QB_REMOTE_READER_H

#include "remote/session.h"

typedef struct remote_reader {
    remote_session *session;
    bool retains_rejected; /* The queue holds dead letters. */
    bool checks_kind;
    qb_queue destination;
    qb_buffer conditions;

    /* The peer's state under the current lease. */
    qb_id lease_id;
    uint64_t claim_count;
    bool has_sent_conditions;
    size_t excluded_count;

    pthread_mutex_t mutex; /* Guards `retained_ids`. */
    qb_set retained_ids;   /* Rejected items that stay in a dead-letter queue. */
} remote_reader;

/** Initializes a zeroed reader, which the caller must free even on failure. @p destination is as
 * in qb_source_options. */
qbr_status remote_reader_init(remote_reader *reader, const qb_target *target,
                              remote_access_mode access_mode, const qb_conditions *conditions,
                              const qb_queue *destination, qbr_error *error);
void remote_reader_free(remote_reader *reader);

qbr_status remote_reader_set_conditions(remote_reader *reader, const qb_conditions *conditions,
                                        qbr_error *error);

bool remote_reader_has_conditions(const remote_reader *reader);

/** Returns the depth that the queue had when the lease began, or -1 if there are conditions. */
int64_t remote_reader_count_messages(const remote_reader *reader);

/** Sets @p lease to the current lease, after requesting one if necessary. */
qbr_status remote_reader_ensure_lease(remote_reader *reader, remote_lease *lease, qbr_error *error);

/** Claims messages for @p run, or peeks at them if @p run is 0, and appends them to @p batch. */
qbr_status remote_reader_fetch(remote_reader *reader, const remote_lease *lease, uint64_t run,
                               qb_limits limits, const qb_set *excluded_ids, qb_batch *batch,
                               qbr_error *error);

/** Appends a copy of the claimed @p item to @p batch. */
void remote_reader_copy_item(qb_batch *batch, const qb_item *item);

/** Adds the dispositions of all the items of @p batch, which is not empty, to @p tx. */
qbr_status remote_reader_dispose_batch(const remote_reader *reader, xa_tx *tx,
                                       const qb_batch *batch, qbr_error *error);

qbr_status remote_reader_dispose(const remote_reader *reader, xa_tx *tx, qb_item *item,
                                 const qb_disposition *disposition, qbr_error *error);

/** Adds the rejected items of the committed @p batch to `retained_ids`. */
void remote_reader_retain(remote_reader *reader, const qb_batch *batch);

void remote_reader_wait(const remote_reader *reader, int64_t timeout_ms, qb_event *stop);

#endif
