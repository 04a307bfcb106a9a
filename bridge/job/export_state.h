/* Tells the retry of an export from its next run. An export leaves its rows, so only the node can
 * know that a run has committed.
 *
 * Each run commits a record of itself in the same write as its messages.
 *
 * 1. A scheduled job's record has the job's `covered_to`, which its scheduler advances after each
 *    run. A run that finds that value unchanged is a retry.
 * 2. Any other export deletes its record as it reports success. A run that finds a record is a
 *    retry if it has read the same messages. Otherwise `after_crash` decides.
 * 3. A run locks the record from before its commit until it ends, so a record that another run
 *    finds is never that of a live run. */
#ifndef QB_JOB_EXPORT_STATE_H
#define QB_JOB_EXPORT_STATE_H

#include "format/id.h"
#include "store/queue/checkpoint.h"

typedef struct export_record {
    char run_id[QB_ID_TEXT_SIZE]; /* Empty if there is no record. */
    int64_t started_at;
    int64_t covered_to; /* Of the job, before the run. */
    uint64_t digest;    /* Of the messages, in any order. */
} export_record;

/** Must be zero-initialized. */
typedef struct export_state {
    export_record record; /* Of this run. */
    char stream[96];      /* Names the record. */
    bool is_locked;
    int lock_file;
    store_checkpoint checkpoint;
} export_state;

#endif
