#include "store/queue/group_filter.h"

enum {
    MAX_LOADED_BLOCKERS = 256
};

static bool is_truncation(int64_t id)
{
    return qb_group_is_of_change(id) && id == qb_group_get_truncation_id(id);
}

static void block_id(group_filter *filter, int64_t id, int64_t position)
{
    qb_map_set_minimum(&filter->positions, id, position);
    if (qb_group_is_of_change(id))
        qb_map_set_minimum(&filter->positions, qb_group_get_table_id(id), position);
}

void group_filter_block(group_filter *filter, qb_group_ids ids, int64_t position)
{
    if (ids.current != 0)
        block_id(filter, ids.current, position);
    if (ids.previous != 0)
        block_id(filter, ids.previous, position);
}

static void load_held_messages(group_filter *filter, store_db *db)
{
    const group_owner *owner = &filter->owner;
    /* A branch that is prepared for a superior keeps the id of a run that is then reused. */
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT pack, mask FROM branch CROSS JOIN entry ON holder = id AND queue = ?1"
                 " WHERE NOT incoming AND id <> ?3 AND iif(superior IS NULL, run <> ?2,"
                 " instr(CAST(superior AS TEXT), ?4) IS NOT 1)",
                 filter->queue_id, owner->run, owner->owner_id);
    filter->has_held_messages = false;
    for (db_bind_text(db, statement, 4, owner->peer_run); db_step(db, statement);) {
        pack_groups groups;
        if (!group_index_read(db, sqlite3_column_int64(statement, 0), &groups))
            continue;
        filter->has_held_messages = true;
        for (uint64_t mask = (uint64_t)sqlite3_column_int64(statement, 1) & INT64_MAX; mask != 0;
             mask &= mask - 1)
            group_filter_block(filter, groups.ids[__builtin_ctzll(mask)], 0);
    }
}

bool group_filter_load(group_filter *filter, store_db *db, int64_t queue_id)
{
    filter->queue_id = queue_id;
    load_held_messages(filter, db);
    qb_map_clear(&filter->looked_up_ids);
    qb_map_clear(&filter->taken_counts);
    size_t count = 0;
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT id, position FROM group_blocker WHERE queue = ?1 LIMIT ?2", queue_id,
                 MAX_LOADED_BLOCKERS);
    for (; db_step(db, statement); count++)
        group_filter_block(filter, (qb_group_ids){sqlite3_column_int64(statement, 0), 0},
                           sqlite3_column_int64(statement, 1));
    filter->has_more_blockers = count == MAX_LOADED_BLOCKERS;
    return filter->positions.count > 0 || filter->positions.failed ||
           !filter->owner.takes_whole_groups;
}

/* Whether a blocker with an id from @p first_id to @p last_id precedes @p position. */
static bool has_blocker(group_filter *filter, store_db *db, int64_t key, int64_t first_id,
                        int64_t last_id, int64_t position)
{
    if (qb_map_get(&filter->positions, key, INT64_MAX) < position)
        return true;
    if (!filter->has_more_blockers || qb_map_get(&filter->looked_up_ids, key, false))
        return false;
    qb_map_set_minimum(&filter->looked_up_ids, key, true);
    const int64_t blocker_position =
        first_id == last_id
            ? DB_RUN(db,
                     "SELECT position + 1 FROM group_blocker WHERE queue = ?1 AND id = ?2 LIMIT 1",
                     filter->queue_id, key) -
                  1
            : DB_RUN(db,
                     "SELECT min(position) + 1 FROM group_blocker"
                     " WHERE queue = ?1 AND id BETWEEN ?2 AND ?3",
                     filter->queue_id, first_id, last_id) -
                  1;
    if (blocker_position < 0)
        return false;
    qb_map_set_minimum(&filter->positions, key, blocker_position);
    return blocker_position < position;
}

static bool is_blocked(group_filter *filter, store_db *db, int64_t id, int64_t position)
{
    if (id == 0)
        return false;
    if (!qb_group_is_of_change(id))
        return has_blocker(filter, db, id, id, id, position);
    const int64_t truncation_id = qb_group_get_truncation_id(id);
    if (is_truncation(id))
        return has_blocker(filter, db, qb_group_get_table_id(id), id, id | QB_GROUP_KEY_MASK,
                           position);
    return has_blocker(filter, db, id, id, id, position) ||
           has_blocker(filter, db, truncation_id, truncation_id, truncation_id, position);
}

bool group_filter_skip_if_blocked(group_filter *filter, store_db *db, qb_group_ids ids,
                                  int64_t position)
{
    if (!is_blocked(filter, db, ids.current, position) &&
        !is_blocked(filter, db, ids.previous, position))
        return false;
    if (ids.previous != 0 || qb_group_is_of_change(ids.current))
        group_filter_block(filter, ids, position);
    return true;
}

static int64_t count_taken(const group_filter *filter, int64_t id)
{
    return -qb_map_get(&filter->taken_counts, is_truncation(id) ? qb_group_get_table_id(id) : id,
                       0);
}

bool group_filter_take(group_filter *filter, qb_group_ids ids, int64_t position, size_t run_length)
{
    qb_map *counts = &filter->taken_counts;
    if (filter->owner.takes_whole_groups || ids.current == 0)
        return true;
    const bool has_several_groups = is_truncation(ids.current) || ids.previous != 0;
    const int64_t count = count_taken(filter, ids.current);
    if (has_several_groups &&
        (count > 0 || (ids.previous != 0 && count_taken(filter, ids.previous) > 0))) {
        group_filter_block(filter, ids, position);
        return false;
    }
    /* A long run ends with a pack, which can then be deleted whole. */
    if (has_several_groups || (size_t)count + 1 >= run_length)
        group_filter_block(filter, ids,
                           !has_several_groups && run_length >= PACK_MAX_MESSAGES
                               ? position | PACK_MAX_MESSAGES
                               : 0);
    else
        qb_map_set_minimum(counts, ids.current, -count - 1);
    if (qb_group_is_of_change(ids.current))
        qb_map_set_minimum(counts, qb_group_get_table_id(ids.current), -1);
    filter->positions.failed |= counts->failed;
    return true;
}

void group_filter_clear(group_filter *filter)
{
    qb_map_clear(&filter->positions);
}

void group_filter_free(group_filter *filter)
{
    qb_map_free(&filter->positions);
    qb_map_free(&filter->looked_up_ids);
    qb_map_free(&filter->taken_counts);
}
