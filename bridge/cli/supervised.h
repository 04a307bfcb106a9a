/* The command when run as a job of "serve". The supervisor passes the command line on standard
 * input, and reads the job's progress from shared memory. */
#ifndef QB_CLI_SUPERVISED_H
#define QB_CLI_SUPERVISED_H

#include <qbridge.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/vector.h"

/* The first argument of a supervised job's process. */
#define SUPERVISED_ARGUMENT "--supervised-job"

enum {
    HEARTBEAT_FD = STDERR_FILENO + 1
};

/** Shared memory that the child writes and its parent reads. Times are timestamps, or 0. */
typedef struct job_heartbeat {
    _Atomic bool is_idle;
    _Atomic int64_t last_healthy_at; /* When the job last made progress or was idle. */
    _Atomic int64_t stalled_at;
    char last_error[QBR_JOB_FAILURE_SIZE]; /* The parent may read a partial write. */
} job_heartbeat;

/** Maps the heartbeat in the memfd @p fd. Returns nullptr on failure. */
job_heartbeat *supervised_map_heartbeat(int fd);

bool supervised_is_requested(int argc, char **argv);

/** Fills @p arguments with an argv that points into @p input. Also arranges for this process to get
 * SIGTERM when its parent exits. */
bool supervised_read_command(qb_buffer *input, qb_string_vector *arguments, bool *check_only);

/** Reports the activity of @p node's jobs to the parent, through the shared job_heartbeat. */
void supervised_enable_heartbeat(qbr_node *node);

#endif
