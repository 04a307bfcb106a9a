/* Finding the unclaimed messages of a queue, in order of priority and then of arrival. */
#ifndef QB_STORE_QUEUE_SCAN_H
#define QB_STORE_QUEUE_SCAN_H

#include "base/set.h"
#include "base/vector.h"
#include "core/batch.h"
#include "message/selector.h"
#include "store/queue/entry.h"
#include "store/queue/group_filter.h"

/** A position in a queue. All zeros is the head. */
typedef struct scan_position {
    int64_t owner_id, rank, pack, negated_attempts, bit;
} scan_position;

/** Selects the messages in `mask` of the entries with this key. */
typedef struct scan_key {
    int64_t owner_id, rank, pack, mask;
} scan_key;

typedef QB_VECTOR(scan_key) scan_key_vector;

typedef struct store_scan {
    int64_t queue_id;
    bool is_delayed; /* Reads the delayed messages, by due time, and not the ready ones. */
    qb_selector *selector;
    const qb_set *excluded_ids; /* Message identities to skip, or nullptr. */
    int64_t last_pack;          /* Packs with a higher id are skipped. */
    /* Packs up to this id are skipped, except for `keys`, which are in the order of the scan. */
    int64_t last_skipped_pack;
    scan_key_vector keys;
    qb_limits limits;
    scan_position position; /* Advances past the examined messages. */
    bool ended;             /* No message follows `position`. */
    bool has_excluded;      /* Set when a message is skipped for `excluded_ids`. */
    store_damage damage; /* Set when the scan stops at damage, which is then behind `position`. */

    bool keeps_transactions;   /* See qb_source. */
    bool has_next_transaction; /* The scan stopped at a message that starts a source transaction. */

    bool keeps_group_order; /* Skips the messages that `group_filter` blocks. */
    group_filter group_filter;
    /* Since scan_forget_blocked(), the first blocked message's entry, and the lowest such pack. */
    scan_position first_blocked;
    int64_t min_blocked_pack; /* 0 if no message was blocked. */
} store_scan;

/** The entry and the bit that an item was read from. */
typedef struct scan_ticket {
    size_t entry_index; /* Index into the selected entries. */
    int bit;
} scan_ticket;

typedef QB_VECTOR(scan_ticket) scan_ticket_vector;

/** Copies the next selected messages into @p batch. Examines a bounded number of bytes, and so may
 * find no message without setting `scan->ended`. Damage fails a write, and not a read.
 *
 * Unless nullptr, @p selected_entries gets a store_entry for the selected part of each entry, and
 * @p tickets gets a scan_ticket for each item. */
void scan_read_next(store_db *db, store_scan *scan, qb_batch *batch,
                    store_entry_vector *selected_entries, scan_ticket_vector *tickets);

/** Whether @p batch, which the last scan_read_next() filled, may lack the end of a source
 * transaction. */
bool scan_ends_within_transaction(const store_scan *scan, const qb_batch *batch);

/** Moves @p scan back to the first message that it found blocked, and forgets why. */
void scan_forget_blocked(store_scan *scan);

/** Moves @p scan back to the messages that were returned to its queue after the node's
 * `last_number` was @p number, since they precede the rest of their groups. */
void scan_rewind_to_returned(store_db *db, store_scan *scan, int64_t number);

/** Records that a message at @p position is blocked. */
void scan_record_blocked(store_scan *scan, scan_position position);

/** Limits @p scan to the messages that became ready after the node's `last_number` was @p number.
 */
void scan_limit_to_arrivals(store_db *db, store_scan *scan, int64_t number);

/** Limits @p scan to the messages of @p entries, which an earlier scan has selected. */
void scan_limit_to_entries(store_scan *scan, const store_entry_vector *entries);

#endif
