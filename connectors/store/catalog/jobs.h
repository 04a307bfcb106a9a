/* The persistent status of a node's supervised jobs. */
#ifndef QB_STORE_CATALOG_JOBS_H
#define QB_STORE_CATALOG_JOBS_H

#include "store/engine/store.h"

enum {
    QB_JOB_NAME_SIZE = 65,
    QB_JOB_FAILURE_SIZE = 512
};

/** schemas/store/tables.sql explains the members. */
typedef struct qb_job {
    char name[QB_JOB_NAME_SIZE];
    int64_t covered_to;
    int64_t succeeded_at;
    int64_t failed_at;
    char failure[QB_JOB_FAILURE_SIZE];
} qb_job;

/** Stores the nonzero timestamps of @p status_update, and its `failure` if `failed_at` is
 * nonzero. */
qbr_status qb_job_update(qb_store *store, const qb_job *status_update, qbr_error *error);
/** Loads the status of the job `job->name`. A job without a record gets all zeros. */
qbr_status qb_job_find(qb_store *store, qb_job *job, qbr_error *error);

#endif
