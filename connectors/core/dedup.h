/* An inbox is a destination's record of the items received from an at-least-once
 * source. The inbox is written in the same transaction as the items, so a duplicate has no effect.
 * A table's inbox is in its database (sql/commit/inbox.c), and any other inbox is in the store
 * (store/queue/inbox.c).
 *
 * Keys are stored, so their derivation is part of both storage formats. */
#ifndef QB_CORE_DEDUP_H
#define QB_CORE_DEDUP_H

#include "core/batch.h"

enum {
    QB_INBOX_ORDINAL_MASK =
        0xffff /* The bits of `series` that may increment from one item to the next. */
};

/** Returns the scope that separates the keys of destination @p name from the keys of other
 * destinations in the same inbox. */
qb_inbox_key qb_inbox_make_scope(qb_span name);

static inline qb_inbox_key qb_inbox_apply_scope(qb_inbox_key scope, qb_inbox_key key)
{
    return (qb_inbox_key){key.series ^ scope.series, key.digest ^ scope.digest};
}

static inline bool qb_inbox_key_equal(qb_inbox_key a, qb_inbox_key b)
{
    return a.series == b.series && a.digest == b.digest;
}

/** Gives @p item, which has a key, a second @p key under which an earlier release may have recorded
 * the item. An inbox looks up, but never stores, the legacy key. Does nothing if `key.digest` is
 * 0. */
void qb_inbox_set_legacy_key(qb_item *item, qb_inbox_key key, qb_arena *arena);

/** Returns the legacy key of @p item, or a key whose digest is 0. */
qb_inbox_key qb_inbox_get_legacy_key(const qb_item *item);

typedef struct qb_inbox_entry {
    qb_inbox_key key; /* With the scope applied. */
    qb_item *item;
    bool is_legacy;
} qb_inbox_entry;

/** The entries of a batch, sorted by key and allocated in the batch's arena. */
typedef struct qb_inbox_list {
    qb_inbox_entry *entries;
    size_t count;
} qb_inbox_list;

/** Lists the items of @p batch that have keys, and marks duplicates within the batch. */
qbr_status qb_inbox_list_batch(qb_inbox_list *out, qb_batch *batch, qb_inbox_key scope,
                               qbr_error *error);

/** Returns the end index of the range of adjacent keys that starts at @p from. Each range is looked
 * up as a unit. */
size_t qb_inbox_find_range_end(const qb_inbox_list *list, size_t from);

/** Marks the item with @p key, which is in the inbox, as a duplicate. Returns whether @p list has
 * such an item. */
bool qb_inbox_mark_duplicate(const qb_inbox_list *list, qb_inbox_key key);

/** Retains only the entries to store: removes duplicates and legacy keys from @p list. */
void qb_inbox_filter_new(qb_inbox_list *list);

/** Fails with QBR_TRANSIENT because another transaction has recorded a key, or is about to. A retry
 * will see its outcome. */
qbr_status qb_inbox_fail_conflict(qbr_error *error);

#endif
