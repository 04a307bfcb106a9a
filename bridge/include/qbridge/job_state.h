/** @file
 * A node stores the state of each named job, so that a scheduler keeps its schedule and the job's
 * last failure across restarts.
 */
#ifndef QBRIDGE_JOB_STATE_H
#define QBRIDGE_JOB_STATE_H

#include <qbridge/node.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    QBR_JOB_NAME_SIZE = 65,    /**< The size of the longest job name, with its NUL. */
    QBR_JOB_FAILURE_SIZE = 512 /**< The size of the longest failure text, with its NUL. */
};

/** Each timestamp is 0 for never. */
typedef struct qbr_job_state {
    size_t size;
    int64_t covered_to; /**< Every run that was due before this timestamp is complete. */
    int64_t succeeded_at;
    int64_t failed_at;
    char failure[QBR_JOB_FAILURE_SIZE]; /**< The error text of the failure at `failed_at`. */
} qbr_job_state;

#define QBR_JOB_STATE_INIT {.size = sizeof(qbr_job_state)}

/** Fails with QBR_USAGE unless @p name has 1 to 64 letters, digits, dots, dashes and underscores,
 * and starts with neither a dot nor a dash. */
QBR_API qbr_status qbr_job_check_name(const char *name, qbr_error *error);

/** Reads the state of the job @p name into @p out, which must start from QBR_JOB_STATE_INIT. If
 * no state is stored, every timestamp is 0. */
QBR_API qbr_status qbr_job_state_load(qbr_job_state *out, qbr_node *node, const char *name,
                                      qbr_error *error);

/** Stores the nonzero timestamps of @p state, and its `failure` if `failed_at` is nonzero. The
 * write is synced only if `covered_to` is nonzero; otherwise a power failure may undo the write. */
QBR_API qbr_status qbr_job_state_save(qbr_node *node, const char *name, const qbr_job_state *state,
                                      qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif
