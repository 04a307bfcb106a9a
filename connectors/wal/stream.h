/* The replication stream, as a sequence of events that continues a stored position exactly. */
#ifndef QB_WAL_STREAM_H
#define QB_WAL_STREAM_H

#include <stdatomic.h>

#include "postgres/replication.h"
#include "wal/pgoutput.h"
#include "wal/relation.h"

/** A change, or an advance of the position. */
typedef struct wal_event {
    char operation; /* 'c', 'u', 'd' or 't', or 0 for an advance. */
    bool is_dropped;
    bool needs_evaluation;
    wal_transaction transaction; /* Zero for an advance that ends no transaction. */
    uint64_t number; /* The count of the transaction's changes so far, or the new position. */
    wal_relation *relation;
    qb_span *old_cells; /* In the order of `relation->format`, or nullptr. */
    qb_span *new_cells;
} wal_event;

typedef struct wal_stream {
    pg_replication *connection;
    bool is_started;
    wal_relations relations;
    pgoutput_frame frame;

    QB_VECTOR(wal_event) events;
    size_t next_event;  /* The index of the first event that has not been handled. */
    qb_arena arenas[2]; /* The first has the cells of `events`. */

    uint64_t received_lsn;
    wal_transaction transaction; /* Whose frames are arriving, or zero. */
    uint64_t change_count;       /* Of `transaction` so far. */
    uint64_t transaction_count;  /* The reader of this count clears it. */
    uint64_t skip_count;         /* How many changes of `transaction` were sent before. */
    wal_position start;
    bool expects_last; /* The first transaction must be `start.last`. */
    bool has_diverged; /* The server's log is not the one that `start` was read from. */
    bool has_new_gap;  /* wal_record_gap() was called. The reader of this flag clears it. */

    _Atomic uint64_t durable_lsn; /* Of the latest checkpoint that has committed. */
    uint64_t confirmed_lsn;
    int64_t feedback_at;
    int64_t probe_at; /* When a reply was first requested without an answer, or 0. */
    int64_t received_at;
    bool is_reply_needed; /* The server waits for the confirmation of `received_lsn`. */
} wal_stream;

/** Starts `stream->connection` on @p slot, so that the last transaction of @p position is repeated
 * unless the slot has released it. */
qbr_status wal_stream_start(wal_stream *stream, const char *slot, const char *publication,
                            const wal_position *position, qbr_error *error);

/** Once the stream has started, compares the slot's @p confirmed_lsn with the stream's start. */
qbr_status wal_stream_check_start(wal_stream *stream, uint64_t confirmed_lsn, qbr_error *error);

/** Appends the events that have arrived, up to a limit, and without blocking. Stops after a
 * transaction that reaches @p stop_lsn. Of the unhandled events, only the first is kept, so the
 * others must have `is_dropped`. Sets @p is_drained if no further frame has arrived. */
qbr_status wal_stream_read(wal_stream *stream, uint64_t stop_lsn, bool *is_drained,
                           qbr_error *error);

/** Whether every event has been handled, and no transaction is incomplete. */
static inline bool wal_stream_is_between_transactions(const wal_stream *stream)
{
    return stream->next_event == stream->events.count && stream->transaction.commit_lsn == 0;
}

/** Confirms `durable_lsn` to the server, if feedback is due. With @p needs_position, also asks for
 * the server's position. Fails if the server has not replied for a long time. */
qbr_status wal_stream_send_feedback(wal_stream *stream, bool needs_position, qbr_error *error);

/** Confirms `durable_lsn`, and releases the slot. */
void wal_stream_end(wal_stream *stream);

/** Disconnects, and resets @p stream. */
void wal_stream_close(wal_stream *stream);

#endif
