/* Schedules the copying of snapshot ranges: on a background thread while earlier ranges are sent,
 * or a few at a time if the database allows no concurrent writers. */
#ifndef QB_SQL_CAPTURE_COPIER_H
#define QB_SQL_CAPTURE_COPIER_H

#include "sql/capture/log.h"

/** Zero-initialize the copier and set `log`. */
typedef struct sync_copier {
    sync_log *log;
    char capture[SYNC_NAME_SIZE]; /* The id of the capture to copy next, or empty. */
    bool has_drained;             /* The log has been drained since `capture` changed. */
    _Atomic size_t backlog;       /* An upper bound on the copied rows not yet claimed. */
    bool has_contention; /* Another writer competes for the database's single write lock. */
    int64_t yielded_at;
    bool is_running;
    _Atomic bool is_done;
    _Atomic bool must_stop;
    pthread_t thread;
    qbr_error error;
} sync_copier;

/** Whether the thread is still copying, so that sync_copier_finish() would block. */
static inline bool sync_copier_is_busy(const sync_copier *copier)
{
    return copier->is_running && !copier->is_done;
}

/** Updates the backlog after a claim of @p claimed_count rows. */
void sync_copier_record_claim(sync_copier *copier, size_t claimed_count, bool is_drained);

/** Selects the next capture, and copies more ranges if the backlog permits. The caller must have
 * called sync_copier_finish(). */
void sync_copier_resume(sync_copier *copier);

/** Waits for the range in progress, and returns the status of the copy. */
qbr_status sync_copier_finish(sync_copier *copier, qbr_error *error);

#endif
