/* The stored group ids of each pack, and the blockers: see schemas/store/groups.sql. */
#ifndef QB_STORE_QUEUE_GROUP_INDEX_H
#define QB_STORE_QUEUE_GROUP_INDEX_H

#include "message/group.h"
#include "store/queue/pack_table.h"

typedef struct pack_groups {
    qb_group_ids ids[PACK_MAX_MESSAGES]; /* By bit. */
} pack_groups;

/** Orders the messages of a queue by arrival. Always positive. */
static inline int64_t group_get_position(int64_t pack, int bit)
{
    return (int64_t)((uint64_t)pack * 64 + (uint64_t)bit);
}

/** Whether a row of group_blocker has neither a delayed message nor a branch. */
#define GROUP_BLOCKER_IS_ORPHANED                                                                  \
    "holder NOT IN (SELECT id FROM branch) AND NOT EXISTS (SELECT 1 FROM entry"                    \
    " WHERE holder = group_blocker.holder AND queue = group_blocker.queue AND rank IN (0, 1, 2, "  \
    "3, 4, 5, 6, 7)"                                                                               \
    " AND pack = position / 64 AND mask >> position % 64 & 1)"

/** Returns whether any message of @p pack has a group. */
bool group_index_compute(const stored_pack *pack, pack_groups *out);

/** Inside a write, stores the @p groups of a new pack. */
void group_index_add_pack(store_db *db, int64_t pack, const pack_groups *groups);

/** Returns false, with all ids 0, if no message of @p pack has a group. */
bool group_index_read(store_db *db, int64_t pack, pack_groups *out);

/** Inside a write, makes the messages of @p entry block their groups, or stop blocking them. They
 * block the later messages if @p entry is delayed, and otherwise all until its branch is resolved.
 */
void group_index_add_blockers(store_db *db, const store_entry *entry);
void group_index_remove_blockers(store_db *db, const store_entry *entry);

#endif
