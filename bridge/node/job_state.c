/* The stored state of named jobs. */
#include "node/address.h"
#include "node/node.h"
#include "store/catalog/jobs.h"

#include <qbridge/job_state.h>
#include <stdio.h>

static_assert(sizeof(qb_job){}.name == QBR_JOB_NAME_SIZE);
static_assert(sizeof(qb_job){}.failure == QBR_JOB_FAILURE_SIZE);

qbr_status qbr_job_check_name(const char *name, qbr_error *error)
{
    return address_check_short_name(name, "job", error);
}

qbr_status qbr_job_state_load(qbr_job_state *out, qbr_node *node, const char *name,
                              qbr_error *error)
{
    qb_job job = {0};
    if (out->size < sizeof *out)
        return qb_fail(error, QBR_USAGE, "invalid qbr_job_state.size: %zu, expected at least %zu",
                       out->size, sizeof *out);
    if (qbr_job_check_name(name, error) != QBR_OK)
        return error->status;
    snprintf(job.name, sizeof job.name, "%s", name);
    if (qb_job_find(node->store, &job, error) != QBR_OK)
        return error->status;
    out->covered_to = job.covered_to;
    out->succeeded_at = job.succeeded_at;
    out->failed_at = job.failed_at;
    memcpy(out->failure, job.failure, sizeof out->failure);
    return QBR_OK;
}

qbr_status qbr_job_state_save(qbr_node *node, const char *name, const qbr_job_state *state,
                              qbr_error *error)
{
    qbr_job_state update;
    if (qbr_job_check_name(name, error) != QBR_OK ||
        read_options(&update, sizeof update, state, error) != QBR_OK)
        return error->status;
    qb_job job = {.covered_to = update.covered_to,
                  .succeeded_at = update.succeeded_at,
                  .failed_at = update.failed_at};
    snprintf(job.name, sizeof job.name, "%s", name);
    memcpy(job.failure, update.failure, sizeof job.failure - 1);
    return qb_job_update(node->store, &job, error);
}
