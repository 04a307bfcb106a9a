/* Keeps enough disk space to drain a node whose file system is full. A reserve file holds the
 * space, and shrinks when a write would otherwise find none. New messages are refused until it is
 * restored. */
#ifndef QB_STORE_ENGINE_SPACE_H
#define QB_STORE_ENGINE_SPACE_H

#include "store/engine/db.h"

typedef struct space_usage {
    int64_t available_bytes; /* In the file system. INT64_MAX for a node in memory. */
    int64_t total_bytes;
    int64_t reserve_bytes;
} space_usage;

space_usage space_measure(int directory);

/** Whether the file system is so full that new messages are refused, or soon will be. */
bool space_is_nearly_full(space_usage usage);

/** Frees space for SQLite's shared memory file, which even a reader needs. */
void space_prepare_open(int directory);

/** Shrinks or restores the reserve, and sets `db->write_limit_bytes`. Needs the write lock. */
void space_prepare_write(store_db *db);

/** Shrinks the reserve after a write found no space, as under a quota that is not visible
 * otherwise. */
void space_handle_full_disk(int directory);

/** Inside a write, fails with QBR_CAUSE_QUEUE_FULL unless there is space for @p new_bytes of
 * messages. */
qbr_status space_check_admission(store_db *db, size_t new_bytes, qbr_error *error);

#endif
