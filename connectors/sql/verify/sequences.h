/* Checks that a replica's sequence would not return a value that is already in use. */
#ifndef QB_SQL_VERIFY_SEQUENCES_H
#define QB_SQL_VERIFY_SEQUENCES_H

#include "sql/capture/sequences.h"
#include "sql/verify/pair.h"

typedef enum verify_sequence_state {
    VERIFY_SEQUENCE_READY, /* Or the column has no sequence. */
    VERIFY_SEQUENCE_UNREADABLE,
    VERIFY_SEQUENCE_BEHIND_SOURCE, /* It would repeat only values that no row of the replica has. */
    VERIFY_SEQUENCE_BEHIND /* Its table, or for a sequence that no column owns, its source. */
} verify_sequence_state;

typedef struct verify_sequence_result {
    verify_sequence_state state;
    qbr_error finding; /* A message and a hint, unless `state` is VERIFY_SEQUENCE_READY. */
} verify_sequence_result;

/** Returns the next value of the source's sequence or counter for the compared column @p index, or
 * INT64_MIN if there is none that the role can read. */
int64_t verify_read_source_sequence(const verify_pair *pair, size_t index);

/** Checks the replica's cell @p index. @p source_value is from verify_read_source_sequence(). */
qbr_status verify_check_sequence(const verify_pair *pair, size_t index, int64_t source_value,
                                 verify_sequence_result *out, qbr_error *error);

/** Checks the replica's counterpart, if any, of a @p sequence of the source that no column owns. */
qbr_status verify_check_unowned_sequence(const verify_database databases[VERIFY_SIDE_COUNT],
                                         const sync_sequence *sequence, verify_sequence_result *out,
                                         qbr_error *error);

#endif
