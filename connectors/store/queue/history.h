/* What has left the queues that have retention: see schemas/store/history.sql. */
#ifndef QB_STORE_QUEUE_HISTORY_H
#define QB_STORE_QUEUE_HISTORY_H

#include "store/queue/pack_table.h"

/** How messages left their queue. These values are persisted in the store. */
typedef enum qb_exit_outcome {
    QB_EXIT_RECEIVED = 0,
    QB_EXIT_MOVED = 1,
    QB_EXIT_TAKEN = 2,
    QB_EXIT_REJECTED = 3,
    QB_EXIT_EXPIRED = 4,
    QB_EXIT_PURGED = 5
} qb_exit_outcome;

enum {
    QB_EXIT_DESTINATION_SIZE = 256
};

typedef struct qb_exit {
    qb_exit_outcome outcome;
    char destination[QB_EXIT_DESTINATION_SIZE]; /* A queue, a table or a token, or empty. */
} qb_exit;

/** Truncates @p destination, which may be nullptr. */
qb_exit qb_exit_make(qb_exit_outcome outcome, const char *destination);

#define HISTORY_CHECKSUM                                                                           \
    "checksum(queue, pack, mask, whole, rank, credit, bytes, arrived, left_at, outcome, "          \
    "destination)"

/** Selects rows of the table `history` as entries. Their `checksum` is 1 if they are intact. */
#define SELECT_HISTORY_ENTRIES                                                                     \
    "SELECT 0x7fffffffffffffff, queue, rank, pack, credit, mask, whole, bytes, arrived, 0, 0, 0, " \
    "history.checksum = " HISTORY_CHECKSUM ", 0"

/** Inside a write, records that the messages of @p entry have left their queue. */
void history_add(store_db *db, const store_entry *entry, const qb_exit *exit);

/** Whether history_prune() has work. */
bool history_has_expired(store_db *db);

/** Inside a write, deletes a bounded number of the records that are older than their retention. */
void history_prune(store_db *db);

/** Implements qb_store.free_space: deletes the oldest records, whatever their retention. */
qbr_status history_discard_oldest(store_db *db, void *has_warned, qbr_error *error);

#endif
