/* One claim of a local reader: the pass over its queue, its selector, its groups and its poison
 * candidates. Only reader.c uses these functions and the members of local_reader. */
#ifndef QB_LOCAL_CLAIM_H
#define QB_LOCAL_CLAIM_H

#include "core/source.h"
#include "store/queue/branch.h"

/** Where a claim ended. A rewind resumes there, after the rejected messages that were retained. */
typedef struct local_claim_end {
    scan_position position;
    uint64_t claim_number;
} local_claim_end;

typedef struct local_reader {
    qb_order order;
    bool retains_rejected;
    bool fails_at_quarantine;
    bool stops_at_run;
    bool has_found_run; /* The last claim was limited to the messages before an atomic run. */
    qb_store *store;
    qb_queue queue;
    store_scan scan;
    /* Without a selector a claim starts at the head, which has the highest priority. With a
     * selector, a claim resumes where the last claim stopped, so that a drain reads each message
     * once. */
    bool resumes_scan;
    bool in_pass;
    bool must_restart_scan;          /* The next claim has to start at the head again. */
    uint64_t run;                    /* The run of the current claim. */
    uint32_t observed_sequence;      /* The value of the queue's event when the pass began. */
    bool has_selective_subscription; /* When the last pass ended. Only for `keeps_transactions`. */
    bool has_no_arrivals;            /* No message has arrived since the pass began. */
    int64_t wake_at;                 /* When to poll even if the event is not signaled, or 0. */

    /* A selector runs on a snapshot, and a write then claims the messages that matched. */
    qb_batch matches;
    store_entry_vector matched_entries;
    scan_key_vector matched_keys;
    size_t conflict_count; /* Successive claims whose matches another reader claimed first. */
    /* The node's `last_number` when the current pass began, and when the last complete one began.
     */
    int64_t pass_number, examined_number;
    int64_t claim_number;      /* The same, at the previous claim of the pass. */
    bool must_recheck_blocked; /* The next claim starts at the first message that was blocked. */
    int64_t earliest_wake_at;  /* On the monotonic clock. */
    bool is_snapshot_current;  /* See store_observe_event(). */

    /* If the reader retains rejected items: the latest claim, and the latest committed claim. */
    local_claim_end latest, committed;

    /* Small batches are prefetched many at a time, since each write waits for the previous sync. */
    store_branch *prefetch_reservation;
    uint64_t prefetch_run;
    qb_batch prefetched;
    size_t prefetch_index;

    store_branch *lease_reservation;
    bool is_mover;
    bool leases_whole_groups, holds_groups, is_read_only;
    xa_name peer_run; /* Or empty. */
    qb_exit exit;
    bool has_leased_runs; /* So removals may have been deferred. */
    bool has_crashed;
    /* The groups whose poison candidates have been leased. Their later messages are no candidates.
     */
    QB_VECTOR(qb_group_ids) isolated_groups;

    /* Identities of the retained rejected items, which a job in follow mode must skip. */
    qb_set retained_ids;
    qb_set pending_retained_ids; /* Merged into `retained_ids` when no claim is in flight. */
} local_reader;

static inline qb_event *local_get_receiver_event(const local_reader *reader)
{
    return lock_file_get_receiver_event(&reader->store->lock_file, reader->queue.id);
}

/** Claims for @p branch, within `reader->scan.limits`. */
qbr_status local_claim_for_branch(local_reader *reader, store_branch *branch, qb_batch *batch,
                                  qbr_error *error);

qbr_status local_peek_messages(local_reader *reader, qb_batch *batch, qbr_error *error);

#endif
