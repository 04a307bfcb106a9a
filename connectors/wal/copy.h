/* The copy of a table's existing rows, in chunks that are merged into the stream. README.md in this
 * directory explains why a chunk's rows are current at their position. */
#ifndef QB_WAL_COPY_H
#define QB_WAL_COPY_H

#include "wal/stream.h"

typedef QB_VECTOR(uint32_t) wal_xid_vector;

/** Must be zero-initialized. */
typedef struct wal_copy {
    wal_table *table; /* Whose leaf `leaf_id` is being copied, or nullptr. */
    uint32_t leaf_id;
    bool knows_writers;       /* `sent_xids` includes the writers from before this connection. */
    wal_xid_vector sent_xids; /* Transactions that may have been sent, and not yet be visible. */
    int64_t retry_at;
    size_t row_limit; /* For the next chunk, or 0 for the default. */

    /* The chunk, unless `barrier_lsn` is 0. Its rows are sent once the stream has passed that. */
    uint64_t barrier_lsn;
    uint32_t next_xid; /* With `running_xids`, a snapshot from before the rows were read. */
    wal_xid_vector running_xids;
    qb_arena arena;
    qb_span_vector cells; /* For each row, the table's columns and then its condition. */
    size_t row_count;
    size_t byte_count;
    size_t next_row;
    bool is_last;
    qb_index_vector sorted_rows; /* By key. Empty until a change has needed a search. */
} wal_copy;

/** Sets @p out to a new position, which the stream reaches after every transaction that is visible
 * now. */
qbr_status wal_create_barrier(sql_session *session, uint64_t *out, qbr_error *error);

/** Reads the next chunk of @p table, with the columns that @p format sends. Reads nothing, and sets
 * `retry_at`, while a transaction that may have been sent is not visible. */
qbr_status wal_copy_read(wal_copy *copy, sync_log *log, wal_table *table, const sync_format *format,
                         qbr_error *error);

/** Must be called for each change that is sent. */
qbr_status wal_copy_observe(wal_copy *copy, const wal_event *event, qbr_error *error);

/** Returns the next row to send, or nullptr after the chunk's last. */
const qb_span *wal_copy_get_next_row(wal_copy *copy);

/** Advances the table's state past the rows of wal_copy_get_next_row(), and after the last row
 * discards the chunk. */
void wal_copy_record_progress(wal_copy *copy);

/** Discards the chunk, and frees the memory of @p copy. Keeps `row_limit`. */
void wal_copy_reset(wal_copy *copy);

#endif
