/* The frames of a logical replication stream whose plugin is pgoutput, in protocol version 1. */
#ifndef QB_WAL_PGOUTPUT_H
#define QB_WAL_PGOUTPUT_H

#include "base/vector.h"

typedef enum pgoutput_type {
    PGOUTPUT_OTHER, /* A type's name, an origin or a logical message. */
    PGOUTPUT_KEEPALIVE,
    PGOUTPUT_BEGIN,
    PGOUTPUT_COMMIT,
    PGOUTPUT_RELATION,
    PGOUTPUT_INSERT,
    PGOUTPUT_UPDATE,
    PGOUTPUT_DELETE,
    PGOUTPUT_TRUNCATE
} pgoutput_type;

/** A parsed frame, whose spans point into the frame. Zero-initialize, and reuse for each frame. */
typedef struct pgoutput_frame {
    pgoutput_type type;
    /* For a keepalive and a commit, the position below which every transaction has been sent. For
     * a begin, the position of the transaction's commit record. */
    uint64_t lsn;
    bool needs_reply;
    int64_t time_ms;  /* For a begin: the commit time, since 1970. */
    int64_t delay_ms; /* For a begin: from the commit until the server sent this frame. */
    uint32_t xid;
    uint32_t relation_id;
    /* The rows lack a value, since the relation's replica identity was not FULL. */
    bool is_incomplete;
    qb_span_vector old_cells;
    qb_span_vector new_cells; /* For a relation, the names of its columns. */
    QB_VECTOR(uint32_t) ids;  /* The types of a relation's columns, or the truncated relations. */
} pgoutput_frame;

/** Returns false if @p bytes is malformed, or if an allocation fails. An unchanged out-of-line
 * value in a new row is taken from the old row. */
bool pgoutput_parse(pgoutput_frame *out, qb_span bytes);

void pgoutput_free(pgoutput_frame *frame);

constexpr size_t PGOUTPUT_FEEDBACK_SIZE = 34;

/** Writes the frame that lets the server discard the log below @p lsn. */
void pgoutput_write_feedback(char out[PGOUTPUT_FEEDBACK_SIZE], uint64_t lsn, int64_t time_ms,
                             bool needs_reply);

#endif
