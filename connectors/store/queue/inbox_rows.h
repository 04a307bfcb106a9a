/* Writes the rows of the store's inbox table. */
#ifndef QB_STORE_QUEUE_INBOX_ROWS_H
#define QB_STORE_QUEUE_INBOX_ROWS_H

#include "base/vector.h"
#include "core/dedup.h"
#include "store/engine/db.h"

/** A row of the inbox table. */
typedef struct store_inbox_row {
    qb_inbox_key key;
    int64_t expires_at;
} store_inbox_row;

typedef QB_VECTOR(store_inbox_row) store_inbox_row_vector;

/** Inside a write, adds @p rows: as committed if @p owner_id is 0, otherwise held by that
 * branch. */
qbr_status store_inbox_add(store_db *db, const store_inbox_row_vector *rows, int64_t owner_id,
                           qbr_error *error);

/** Inside a write, commits or rolls back the rows of the branch @p owner_id. */
void store_inbox_resolve(store_db *db, int64_t owner_id, bool commit);

#endif
