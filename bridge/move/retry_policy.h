/* How the next batches move, after a failure and while the job returns to full speed. This is a
 * pure state machine, which does no I/O and reads no clock.
 *
 *   OVERLAPPED --any failure--> SERIAL --enough commits--> OVERLAPPED
 *   either --an item fails--> SAVEPOINTS, or OVERLAPPED_SAVEPOINTS while items keep failing
 *   SAVEPOINTS --an item fails at commit--> BISECTING --a batch of one fails--> REJECTING
 *   REJECTING --the item is rejected--> SAVEPOINTS --enough commits--> OVERLAPPED
 *   any --a batch needs later items--> EXTENDING --a commit--> SERIAL */
#ifndef QB_MOVE_RETRY_POLICY_H
#define QB_MOVE_RETRY_POLICY_H

#include <stddef.h>

typedef enum retry_mode {
    RETRY_OVERLAPPED,
    RETRY_SERIAL,
    RETRY_SAVEPOINTS,            /* Serial, and each failing item is isolated within its batch. */
    RETRY_OVERLAPPED_SAVEPOINTS, /* For one round. */
    RETRY_BISECTING, /* An item fails its whole transaction, so batches are halved to find that
                        item. */
    RETRY_EXTENDING, /* One transaction has several batches: see extended.c. */
    RETRY_REJECTING  /* That item is identified, and is rejected before reaching the sink. */
} retry_mode;

typedef struct retry_policy {
    retry_mode mode;
    size_t batch_size; /* Of the next batch. */
    size_t max_batch_size;
    bool can_overlap_savepoints;
    unsigned serial_batch_count;      /* Batches to commit before the mode is RETRY_OVERLAPPED. */
    unsigned next_serial_batch_count; /* `serial_batch_count` after the next failure. */
    size_t candidate_count; /* The items of a batch that failed as a whole which have not moved. */
} retry_policy;

typedef enum retry_event_type {
    RETRY_BATCH_COMMITTED, /* A round of one batch, with `item_count` items. */
    RETRY_ROUND_COMMITTED, /* A round of overlapping batches. */
    RETRY_WOKEN,           /* The job has waited for items. */
    /* The batch of `item_count` items has failed: */
    RETRY_FAILED,      /* for no reason that concerns its items, */
    RETRY_ITEM_FAILED, /* on an unknown item, */
    RETRY_INCOMPLETE,  /* because it may need later items in its transaction, */
    RETRY_QUEUE_FULL,  /* because the sink has no space for the batch, */
    RETRY_TOO_LARGE,   /* because the batch exceeds a limit of the database, */
    RETRY_BLOCKED      /* or on an item that may not be skipped, whose index is `item_count`. */
} retry_event_type;

typedef struct retry_event {
    retry_event_type type;
    size_t item_count;
    bool has_isolated_item; /* The committed batch had an item that only the database rejects. */
} retry_event;

/** The first batch is serial. @p can_overlap_savepoints is false if removing an item can fail. */
retry_policy retry_policy_make(size_t max_batch_size, bool can_overlap_savepoints);

retry_policy retry_policy_advance(retry_policy policy, retry_event event);

static inline bool retry_policy_allows_overlap(const retry_policy *policy)
{
    return policy->mode == RETRY_OVERLAPPED || policy->mode == RETRY_OVERLAPPED_SAVEPOINTS;
}

static inline bool retry_policy_uses_savepoints(const retry_policy *policy)
{
    return policy->mode != RETRY_OVERLAPPED && policy->mode != RETRY_SERIAL &&
           policy->mode != RETRY_EXTENDING;
}

#endif
