/* Recovery: resolves the transactions of a run whose owner died, or that had a failure. */
#ifndef QB_TM_RECOVER_H
#define QB_TM_RECOVER_H

#include "tm/log.h"

typedef enum xa_state {
    XA_RUNNING,     /* The run's owner is alive. */
    XA_WAITING,     /* Recoverable once the resources are reachable. */
    XA_UNDECIDABLE, /* No record is authoritative: resolution needs an operator. */
    XA_FOREIGN,     /* Belongs to another node. */
    XA_COMMITTED,   /* Resolved by this recovery. */
    XA_ROLLED_BACK, /* Resolved by this recovery. */
    XA_RELEASED,    /* Was not prepared; this recovery released its claims. */
    XA_DAMAGED,     /* Resolved against the decision, by this call or in its resource. */
    XA_ABANDONED    /* Recovery skips its resource until a job opens that resource again. */
} xa_state;

/** The result for one branch, or for a run whose branches could not be listed. */
typedef struct xa_recovery_result {
    xa_id id;
    xa_state state;
    const char *resource; /* The resource's address, or nullptr for the store. */
    const char *reason;
    int64_t started_at; /* When the run began, or 0. */
} xa_recovery_result;

typedef enum xa_action {
    XA_RECOVER,
    XA_LIST,    /* Change nothing. */
    XA_COMMIT,  /* Commit one transaction heuristically. */
    XA_ROLLBACK /* Roll back one transaction heuristically. */
} xa_action;

typedef struct xa_recovery_options {
    xa_action action;
    xa_id target; /* For XA_COMMIT and XA_ROLLBACK. */
    bool force;   /* Act even if the decision is contrary or cannot be read. */
    /* An open XA_PREPARES resource to search for orphaned branches, or nullptr. */
    xa_resource *extra_resource;
    void (*report)(void *context, const xa_recovery_result *result);
    void *context;
} xa_recovery_options;

/** Processes every unresolved run. A branch that cannot be resolved is reported through
 * `options->report`, and is not a failure. */
qbr_status xa_recover(const xa_manager *manager, const xa_recovery_options *options,
                      qbr_error *error);

/** Resolves the run @p id, whose lock the caller holds, or fails. If `id->number` is not 0, sets
 * @p committed to that transaction's outcome. Heuristic damage fails with QBR_CAUSE_DAMAGED. */
qbr_status xa_recover_locked_run(const xa_manager *manager, const xa_id *id, bool *committed,
                                 qbr_error *error);

#endif
