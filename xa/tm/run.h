/* A run: a sequence of transactions that share a lock and a log record, and are decided in order.
 */
#ifndef QB_TM_RUN_H
#define QB_TM_RUN_H

#include "tm/log.h"

typedef struct xa_run xa_run;

/** Starts a run. Nothing is written until a resource other than the store joins. */
qbr_status xa_run_open(xa_run **out, const xa_manager *manager, qbr_error *error);

const xa_id *xa_run_get_id(const xa_run *run);

/** Returns false once @p run must be resolved and closed, and may begin no more transactions. */
bool xa_run_is_usable(xa_run *run);

/** Clears the rollback-only state: after an abort, every later transaction fails until this call.
 * No transaction may be open. */
void xa_run_resume(xa_run *run);

/**
 * Resolves the branches that the transactions of @p run left unresolved, using new connections. No
 * transaction may be open. The call can be repeated after a failure.
 *
 * If a commit returned QBR_UNKNOWN, success sets @p committed to its outcome.
 */
qbr_status xa_run_resolve(xa_run *run, bool *committed, qbr_error *error);

/** Deletes the log's records of completed transactions now, instead of at the next decision. No
 * transaction may be open. */
void xa_run_prune(xa_run *run);

/** Closes @p run, leaving unresolved branches to recovery. @p last_resource, if not nullptr, is an
 * idle connection to the run's last resource, which avoids opening one to delete the markers. */
void xa_run_close(xa_run *run, xa_resource *last_resource);

/* The remaining functions are for tx.c: resource registration and the order of decisions. */

/** The recovery that an ended transaction requires. Each value implies the preceding ones. */
typedef enum xa_recovery_need {
    XA_CLEAN,
    XA_PREPARED_ROLLBACK, /* A prepared branch was rolled back, and a crash could restore the
                             branch. */
    XA_NEEDS_RECOVERY,    /* A branch is left for recovery. */
    XA_IN_DOUBT           /* The decision is also unknown. */
} xa_recovery_need;

xa_log *xa_run_get_log(const xa_run *run);

/** Sets @p id to the id of the next transaction, which must later advance the sequencer of each
 * stage and then call xa_run_end_tx(). */
qbr_status xa_run_begin_tx(xa_run *run, xa_id *id, qbr_error *error);

qbr_status xa_run_register_resource(xa_run *run, xa_resource *participant, qbr_error *error);

/** Makes every transaction after @p number fail. */
void xa_run_set_rollback_only(xa_run *run, uint64_t number);

/** The stages that a run's transactions complete in order. Each must advance both sequencers. */
typedef enum xa_stage {
    XA_STAGE_PREPARE,
    XA_STAGE_DECIDE,
    XA_STAGE_COUNT
} xa_stage;

xa_commit_ticket xa_run_get_ticket(xa_run *run, xa_stage stage, uint64_t number);

/** The store advances the sequencer before its write has an outcome, and only the store reads
 * `write_failed`. So xa_run_begin_write() and xa_run_end_write() bracket each such write, and a
 * last resource calls xa_run_await_writes() before committing. */
void xa_run_begin_write(xa_run *run);
void xa_run_end_write(xa_run *run);
void xa_run_await_writes(xa_run *run);

/** Whether a transaction before @p number has failed. */
bool xa_run_is_rollback_only(const xa_run *run, uint64_t number);

/** Returns the number up to which every transaction has ended with no unresolved branch, or 0. */
uint64_t xa_run_get_completed_number(xa_run *run);

/** Ends transaction @p number. Returns the number up to which markers should now be deleted, or
 * 0. */
uint64_t xa_run_end_tx(xa_run *run, uint64_t number, xa_recovery_need recovery_need);

#endif
