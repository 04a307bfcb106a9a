/* Reads the sequences that no column owns, whose values no change carries. */
#ifndef QB_SQL_CAPTURE_SEQUENCES_H
#define QB_SQL_CAPTURE_SEQUENCES_H

#include "sql/core/session.h"

typedef struct sync_sequence {
    qb_span schema;
    qb_span name;
    uint64_t hash; /* Of the two names. */
    bool has_value;
    int64_t value; /* The last one that the sequence may have returned. */
} sync_sequence;

/** Must be zero-initialized. */
typedef struct sync_sequence_list {
    QB_VECTOR(sync_sequence) sequences;
    qb_arena arena;
    qb_buffer query;
    int64_t expires_at; /* When to search the catalog again, on the monotonic clock. */
} sync_sequence_list;

/** Reads the current value of each sequence in @p schemas that the role may read. Sends no query if
 * the last search of the catalog found none. */
qbr_status sync_read_sequences(sync_sequence_list *list, sql_session *session,
                               const qb_span_vector *schemas, qbr_error *error);

/** Appends @p sequence as an element of the header. */
void sync_write_sequence(qb_buffer *out, const sync_sequence *sequence);

void sync_sequence_list_free(sync_sequence_list *list);

#endif
