/* Starts the supervised jobs when they are due, and restarts them when they fail. */
#ifndef QB_SUPERVISOR_SUPERVISOR_H
#define QB_SUPERVISOR_SUPERVISOR_H

#include "base/vector.h"
#include "supervisor/config.h"

#include <poll.h>

typedef QB_VECTOR(struct pollfd) pollfd_vector;

/** To initialize, set `node` and zero the other members. */
typedef struct job_supervisor {
    qbr_node *node;
    const serve_config *config; /* nullptr during shutdown. */
    struct supervised_job *jobs;
} job_supervisor;

/** Replaces the set of jobs with those of @p config, which must stay valid until the next call. If
 * @p config is nullptr, stops all jobs. An unchanged job keeps running. */
void supervisor_apply_config(job_supervisor *supervisor, const serve_config *config);

/** Reads the jobs' output, reaps the jobs that have exited, and starts the jobs that are due.
 * Appends a pollfd to @p poll_fds for each running job, and returns the poll timeout in
 * milliseconds. */
int supervisor_poll_jobs(job_supervisor *supervisor, pollfd_vector *poll_fds);

void supervisor_report_jobs(const job_supervisor *supervisor, qbr_server *server);

#endif
