/* Checks whether an ordered job can take over from a job that died. */
#include "move/engine.h"

/* Sets @p found if @p run is dead, and had @p database as its last resource. */
static qbr_status check_predecessor(xa_log *log, uint64_t run, const xa_resource *database,
                                    bool *found, qbr_error *error)
{
    const char *identity = database->locator.identity;
    qb_arena arena = {0};
    xa_record record = {0};
    int lock = -1;
    qbr_status status = log->ops->lock(log, run, XA_LOCK_RECOVERY, &lock, error);
    if (status != QBR_OK || lock < 0)
        return status;
    status = log->ops->read(log, run, &record, &arena, error);
    log->ops->unlock(log, lock);
    for (size_t i = 0; status == QBR_OK && i < record.resource_count; i++)
        *found |= record.resources[i].role == XA_LAST_RESOURCE &&
                  strncmp(record.resources[i].identity, identity, strlen(identity)) == 0;
    qb_arena_free(&arena);
    return status;
}

qbr_status move_check_predecessors(xa_log *log, const xa_resource *database, qbr_error *error)
{
    xa_branch_info_vector branches = {0};
    bool found = false;
    qbr_status status = database ? log->local->ops->list(log->local, &branches, error) : QBR_OK;
    for (size_t i = 0; database && status == QBR_OK && i < branches.count; i++) {
        const xa_branch_info *branch = &branches.items[i];
        if (branch->prepared && !branch->foreign)
            status = check_predecessor(log, branch->id.run, database, &found, error);
    }
    QB_VECTOR_FREE(&branches);
    return status == QBR_OK && found
               ? qb_fail(error, QBR_TRANSIENT,
                         "a batch of an earlier job must be resolved first, to preserve the order")
               : status;
}
