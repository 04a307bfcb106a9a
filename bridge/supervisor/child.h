/* A supervised job runs in a separate qbridge process, so that a driver crash or hang affects only
 * that job. The job's command line may contain a password, and so is passed on standard input. */
#ifndef QB_SUPERVISOR_CHILD_H
#define QB_SUPERVISOR_CHILD_H

#include "cli/supervised.h"
#include "supervisor/config.h"

#include <sys/types.h>

typedef struct job_child {
    pid_t pid;     /* 0 if no process is running. */
    int output_fd; /* The pipe for the output of the child and its programs. */
    qb_buffer line;
    job_heartbeat *heartbeat;
} job_child;

qbr_status child_start(job_child *out, const serve_config *config, const config_job *job,
                       bool check_only, qbr_error *error);

/** Calls @p visit for each complete line of the child's output. Returns false if no bytes were
 * read. */
bool child_read_output(job_child *child, void (*visit)(void *context, const char *line),
                       void *context);

/** If the child has exited, reads its remaining output, frees its resources, sets @p status as
 * waitpid() does and returns true. If @p wait is set, blocks until the child exits. */
bool child_reap(job_child *child, bool wait, int *status,
                void (*visit)(void *context, const char *line), void *context);

/** Validates @p job in a child process, which stops before opening any connection. */
qbr_status child_validate_job(const serve_config *config, const config_job *job, qbr_error *error);

#endif
