/* The items that one transaction moves from a source to a sink. */
#ifndef QB_CORE_BATCH_H
#define QB_CORE_BATCH_H

#include "base/arena.h"
#include "base/vector.h"
#include "core/offsets.h"
#include "message/message.h"

/** An item's deduplication key: see dedup.h. Both members have 63 bits. A digest of 0 means that
 * the item has no key. */
typedef struct qb_inbox_key {
    int64_t series;
    int64_t digest;
} qb_inbox_key;

/** Why an item that has a `rejection` is not written to the sink. */
typedef enum qb_skip_reason {
    QB_SKIP_INVALID,
    QB_SKIP_DUPLICATE,  /* Already in the sink, so only removed from its source. */
    QB_SKIP_UNCONFIRMED /* Not confirmed by the sink, so retained in its source. */
} qb_skip_reason;

typedef struct qb_item {
    qb_message message;
    uint64_t identity;     /* The same each time the source returns this item. */
    size_t source_index;   /* The source's private reference to the item. */
    qb_span label;         /* Identifies a row in reports. A message uses its id. */
    const char *rejection; /* Why the item cannot be moved, or nullptr. */
    const char *hint;      /* How to fix the cause of `rejection`, or nullptr. */
    qbr_cause cause;
    qb_skip_reason skip_reason;
    /* Set by an `at_least_once` source, from the queue, the message's id and the QB_DELIVERY_NONCE
     * that the sink transmitted. Without the nonce, a requeued message would be a duplicate. */
    qb_inbox_key key;
    const qb_inbox_key *legacy_key; /* See qb_inbox_set_legacy_key(). */
    bool lease_ended;      /* A transaction took over the lease, so a rollback releases the item. */
    bool has_handler_work; /* The disposing transaction also contains the handler's work. */
    /* If the leased item is consumed, it may stay in its queue, unseen, until the next lease. */
    bool can_defer_removal;
    const void *receipt; /* For a leased item, replaces `source_index`. */
    /* A source that must not skip an item, and has no dead-letter queue, can attach a dead letter,
     * which has a QB_DEAD_REASON header and is in the batch's arena. The item leaves the source as
     * usual. The sink stores the dead letter, and also `message` unless its body is empty. */
    const qb_message *dead_letter;
    /* Set by a sink that has dead-lettered the item itself, which leaves its source as usual. */
    const char *dead_letter_reason;
    /* In an extended transaction, the number of its items that precede this item's source
     * transaction. */
    uint64_t prefix_count;
} qb_item;

/** Whether a source has more items after a claim. */
typedef enum qb_source_state {
    QB_MORE,
    QB_PASS_ENDED, /* Claim again once the batches in flight have ended. */
    QB_DRAINED
} qb_source_state;

typedef struct qb_batch {
    QB_VECTOR(qb_item) items;
    qb_arena arena; /* Owns what the items point to. */
    size_t bytes;
    size_t discarded_count; /* Items that the sink discarded intentionally. */
    qb_source_state source_state;
    size_t deferred_count;      /* Items that claim() only reserved, for read_deferred() to read. */
    int64_t dedup_retention_ms; /* How long an inbox retains the items' keys. */
    qb_offset_update offsets;   /* From a source with `stores_offsets`, even if there is no item. */
    /* After lease(): the batch's item is a poison candidate or, if the batch is empty, the source's
     * next item is. */
    bool isolated;
    bool cumulative; /* The transaction includes earlier batches, and may reject no item. */
    /* A cumulative batch for a sink with finish(), whose transaction has as many batches as it
     * needs. */
    bool is_extended;
    void *decoded;       /* The result of the sink's decode(), in `arena`, or nullptr. */
    bool is_split;       /* Its last item's source transaction has further changes. */
    bool is_partitioned; /* The source keeps order only among the items of one group. */
    bool use_savepoints; /* A call that fails on an item must leave the transaction usable. */
    bool ends_round;     /* The next claim has to wait until this batch has ended. */
    bool put_deferred;   /* The sink defers the write until the transaction commits. */
} qb_batch;

/** A claim takes at most `items`, with a target size of `bytes`. A claim never exceeds twice
 * `bytes`, except for a single item. */
typedef struct qb_limits {
    size_t items;
    size_t bytes;
    /* A source may reserve this many items for later claims, until rewind() or run_idle_tasks().
     * Zero unless batches overlap. */
    size_t prefetch_count;
    /* A lease may have about this many messages of one group, in order. 0 is the same as 1. */
    size_t run_length;
} qb_limits;

/** Items [from, to) of a batch, excluding rejected items. */
typedef struct qb_range {
    size_t from;
    size_t to;
    /* After QBR_ITEM, the index of the item that probably failed, if known to the connector. */
    size_t failed_index_hint;
} qb_range;

static inline size_t qb_batch_get_count(const qb_batch *batch)
{
    return batch->items.count;
}

static inline qb_item *qb_batch_get_item(const qb_batch *batch, size_t index)
{
    return &batch->items.items[index];
}

static inline bool qb_batch_has_failed(const qb_batch *batch)
{
    return batch->items.failed || batch->arena.failed;
}

static inline bool qb_item_is_invalid(const qb_item *item)
{
    return item->rejection && item->skip_reason == QB_SKIP_INVALID;
}

static inline void qb_item_skip(qb_item *item, qb_skip_reason reason)
{
    item->rejection = "the item is skipped";
    item->skip_reason = reason;
}

/** Returns the number of items in @p range that are not rejected. */
size_t qb_batch_count_accepted(const qb_batch *batch, qb_range range);

/** Appends an item with a copy of @p message, or returns nullptr. */
qb_item *qb_batch_add(qb_batch *batch, const qb_message *message);

/** Attaches a copy of @p dead_letter, whose spans are in the batch's arena, to @p item. */
void qb_batch_attach_dead_letter(qb_batch *batch, qb_item *item, const qb_message *dead_letter,
                                 qb_id id);

void qb_batch_reject(qb_batch *batch, qb_item *item, const qbr_error *reason);

void qb_batch_clear(qb_batch *batch);
void qb_batch_free(qb_batch *batch);

#endif
