/* The offsets of every destination other than a table: see core/offsets.h. */
#ifndef QB_STORE_QUEUE_OFFSETS_H
#define QB_STORE_QUEUE_OFFSETS_H

#include "core/offsets.h"
#include "store/engine/transaction.h"

/** Implements a sink's read_offsets(), for the destination named @p destination. */
qbr_status store_offsets_read(qb_store *store, const char *destination, const qb_stream *stream,
                              qb_stored_offsets *out, qbr_error *error);

/** Inside a write, applies @p update. */
qbr_status store_offsets_apply(store_db *db, const char *destination,
                               const qb_offset_update *update, qbr_error *error);

#endif
