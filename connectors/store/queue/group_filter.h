/* Decides which grouped messages a claim must skip. A message is blocked
 *
 * 1. while another reader holds any message of its group, or
 * 2. while a message of its group that arrived earlier is delayed, or has been skipped.
 *
 * A message with two groups is blocked by either, and then blocks both. A truncation is in every
 * group of its table. */
#ifndef QB_STORE_QUEUE_GROUP_FILTER_H
#define QB_STORE_QUEUE_GROUP_FILTER_H

#include "base/map.h"
#include "store/queue/group_index.h"

/** The held messages that do not block a reader, because its later claims cannot commit before
 * them, or without them. All zeros is a reader that disposes of each message separately. */
typedef struct group_owner {
    int64_t run;             /* Those of this run's own branches, unless 0. */
    int64_t owner_id;        /* Those of this branch, unless 0. */
    const char *peer_run;    /* Those prepared for this run of a peer, unless nullptr. */
    bool takes_whole_groups; /* Otherwise see group_filter_take(). */
} group_owner;

typedef struct group_filter {
    group_owner owner;
    int64_t queue_id;
    qb_map positions;       /* For each id, the position after which its messages are blocked. */
    bool has_held_messages; /* Another reader holds a grouped message. */
    bool has_more_blockers; /* Too many to load, so each id is looked up. */
    qb_map looked_up_ids;
    qb_map taken_counts; /* Of the current claim, negated. */
} group_filter;

/** Adds the current blockers of @p queue_id to those that @p filter has. Returns false if no
 * message can be blocked, unless the claim itself skips one. */
bool group_filter_load(group_filter *filter, store_db *db, int64_t queue_id);

/** If the message at @p position is blocked, records that it is skipped, and returns true. */
bool group_filter_skip_if_blocked(group_filter *filter, store_db *db, qb_group_ids ids,
                                  int64_t position);

/** Records that a claim takes the message at @p position, which is not blocked. Unless the owner
 * takes whole groups, a claim takes about @p run_length messages of one group, and a message that
 * is in several groups only if it takes no other of them. Returns false if the message is skipped.
 */
bool group_filter_take(group_filter *filter, qb_group_ids ids, int64_t position, size_t run_length);

/** Blocks the messages after @p position, which is 0 for all. */
void group_filter_block(group_filter *filter, qb_group_ids ids, int64_t position);

void group_filter_clear(group_filter *filter);
void group_filter_free(group_filter *filter);

#endif
