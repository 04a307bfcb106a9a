/* The store's inbox, for every consumer of a broker's messages other than a table. */
#ifndef QB_STORE_QUEUE_INBOX_H
#define QB_STORE_QUEUE_INBOX_H

#include "core/dedup.h"
#include "message/pack.h"
#include "store/engine/transaction.h"
#include "store/queue/inbox_rows.h"
#include "tm/tx.h"

/** Marks as duplicates the items of @p batch that the destination of @p scope has already
 * received. */
qbr_status store_inbox_mark_duplicates(qb_store *store, qb_inbox_key scope, qb_batch *batch,
                                       qbr_error *error);

/** Like store_inbox_mark_duplicates(), and records the other items as part of @p tx. Implements a
 * sink's deduplicate(). */
qbr_status store_inbox_deduplicate(qb_store *store, qb_inbox_key scope, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error);

/** Messages from a broker, and what prevents a second copy of them. */
typedef struct store_transfer {
    const pack_writer *messages;
    const store_inbox_row_vector *rows; /* May be nullptr. */
    qb_offset_update offsets;
    const char *offset_destination;
} store_transfer;

/** Stores @p transfer in one synced write. Never returns QBR_UNKNOWN: the caller then acknowledges
 * nothing, so the broker keeps the messages. */
qbr_status store_inbox_write_transfer(qb_store *store, store_transfer transfer, qbr_error *error);

#endif
