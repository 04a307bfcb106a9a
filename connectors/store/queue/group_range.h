/* Ranges of packs whose ready messages belong to a few known groups. They let a claim pass the
 * backlog of a blocked group in one step. Claims build them from the entries that they skip.
 *
 * A range stays valid when messages leave it. When a message in it becomes ready, it is split. */
#ifndef QB_STORE_QUEUE_GROUP_RANGE_H
#define QB_STORE_QUEUE_GROUP_RANGE_H

#include "store/queue/group_filter.h"

typedef QB_VECTOR(int64_t) group_id_vector;

typedef struct group_range {
    int64_t rank, first_pack, last_pack;
    int64_t entry_count; /* 0 if there is no range. */
    group_id_vector ids; /* Ascending. */
} group_range;

/** Follows one scan over the ready entries of a queue. To initialize, set the first six members
 * and zero the others. */
typedef struct range_cursor {
    store_db *db;
    int64_t queue_id;
    bool can_build; /* The scan is a write, and examines every entry. */
    bool starts_at_head;
    int64_t rank;
    int64_t first_buildable_pack; /* In `rank`. */

    bool has_looked_up;
    group_range stored;   /* The first stored range that does not end before the last entry. */
    size_t blocked_count; /* Of its ids, which are checked in order. */

    /* The latest skipped entries are a block, which is then merged into `pending` if their groups
     * are similar. */
    group_range block;
    qb_map block_ids;
    group_range pending;
    bool is_pending_changed;
} range_cursor;

/** If @p entry is in a stored range whose groups @p filter blocks, returns the last pack of that
 * range, and otherwise 0. */
int64_t range_cursor_skip(range_cursor *cursor, group_filter *filter, const store_entry *entry);

/** Records that the scan has claimed some of the messages of @p entry if @p has_claims is set, and
 * has left those in @p remaining_mask. */
void range_cursor_add_entry(range_cursor *cursor, const store_entry *entry,
                            const pack_groups *groups, int64_t remaining_mask, bool has_claims);

/** Stores what the scan has found, and frees @p cursor. @p next_entry is the first entry that was
 * not examined completely, or nullptr at the end of the queue. */
void range_cursor_finish(range_cursor *cursor, const store_entry *next_entry);

/** Inside a write, excludes the pack of @p entry, which has become ready, from its range. */
void group_range_split(store_db *db, const store_entry *entry);

#endif
