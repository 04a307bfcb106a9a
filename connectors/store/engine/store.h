/* A node's store: one SQLite file that any number of processes and threads share. */
#ifndef QB_STORE_ENGINE_STORE_H
#define QB_STORE_ENGINE_STORE_H

#include "store/engine/space.h"
#include "tm/log.h"

typedef struct qb_store qb_store;

typedef struct qb_store_info {
    char id[XA_NODE_SIZE];
    int64_t created_at;
    int64_t file_bytes;
    space_usage space;
    int64_t quarantined_count;
    int format;
    const char *adoption_reason; /* Why the store rejects writes until adoption, or nullptr. */
} qb_store_info;

/** The part of qb_store_open() that opens the files. The store has no decision log yet. */
qbr_status store_open_database(qb_store **out, const char *directory, bool create,
                               qbr_error *error);
void qb_store_close(qb_store *store);

qbr_status qb_store_describe(qb_store *store, qb_store_info *out, qbr_error *error);

/** Accepts a store that was copied, moved or restored, and marks the records of its open runs as
 * not authoritative. */
qbr_status qb_store_adopt(qb_store *store, bool generates_new_id, qbr_error *error);

/** Returns free pages to the file system, if there are enough to justify the cost. */
void qb_store_shrink(qb_store *store);

/** Sets the callback for warnings, before other threads use @p store. */
void qb_store_set_log(qb_store *store, void (*warn)(void *context, const char *line),
                      void *context);

/** Returns how many damaged messages this handle has quarantined or skipped. */
int64_t qb_store_count_damaged_messages(const qb_store *store);

/** The store as the transaction manager's decision log. */
xa_log *qb_store_get_log(qb_store *store);

#endif
