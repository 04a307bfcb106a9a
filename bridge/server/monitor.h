/* The state that the server tracks to report whether items are making progress. */
#ifndef QB_SERVER_MONITOR_H
#define QB_SERVER_MONITOR_H

#include "base/vector.h"
#include "node/node.h"
#include "store/catalog/jobs.h"
#include "store/queue/queue.h"

#include <qbridge/server.h>

enum {
    JOB_MAX_QUEUES = 2,
    MONITOR_INTERVAL_MS = 2000,
    MONITOR_SAMPLES = 150,
    MONITOR_STALL_TIMEOUT_MS = 30000 /* How long a stall may last before the server is unhealthy. */
};

/** The recent samples of a queue. Sample n is at index n % MONITOR_SAMPLES. */
typedef struct monitor_queue {
    int64_t id;
    size_t sample_count;
    int64_t stalled_since; /* When forwarding was first seen to be stalled, or 0. */
    struct monitor_sample {
        int64_t sampled_at, depth, arrivals;
    } samples[MONITOR_SAMPLES];
} monitor_queue;

typedef QB_VECTOR(monitor_queue) monitor_queue_vector;

typedef struct monitor_job {
    qb_job state;
    char schedule[80];
    bool running, stalled;
    /* The names of the job's queues. A name is empty for a queue that is unknown or not local. */
    char queues[JOB_MAX_QUEUES][QB_MAX_NAME_LENGTH + 1];
    size_t queue_count; /* At least 1. */
} monitor_job;

typedef QB_VECTOR(monitor_job) monitor_job_vector;

typedef struct monitor_tx {
    xa_name id;
    const char *state;
    char resource[QB_LAST_ERROR_SIZE];
    char reason[QB_LAST_ERROR_SIZE];
    int64_t since; /* When the transaction was first seen. */
} monitor_tx;

typedef QB_VECTOR(monitor_tx) monitor_tx_vector;

typedef struct server_monitor {
    pthread_mutex_t mutex;
    monitor_queue_vector queues; /* Sorted by `id`. */
    monitor_job_vector jobs;
    monitor_tx_vector unresolved;
} server_monitor;

void monitor_sample(server_monitor *monitor, qbr_node *node);

/** Runs recovery, and records the transactions that remain unresolved. */
void monitor_recover(server_monitor *monitor, qbr_node *node);

/** Implements qbr_server_report_jobs(). */
qbr_status monitor_replace_jobs(server_monitor *monitor, const qbr_job_report *jobs, size_t count,
                                qbr_error *error);

/** Returns the samples of @p queue_id, or nullptr. The caller holds the mutex. */
const monitor_queue *monitor_find_queue(const server_monitor *monitor, int64_t queue_id);

void monitor_free(server_monitor *monitor);

#endif
