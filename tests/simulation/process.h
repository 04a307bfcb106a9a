/* The qbridge commands that a schedule runs, each as a process. */
#ifndef SIM_PROCESS_H
#define SIM_PROCESS_H

#include "model.h"
#include "move/engine.h"
#include "tm/recover.h"

typedef struct sim_process {
    /* The command: a move if `is_move`, otherwise a recovery sweep. */
    bool is_move;
    qbr_move_options options;
    unsigned initial_tx_count; /* Empty transactions that its first run commits before the move. */
    xa_recovery_options sweep;
    sim_resource_id
        extra_database;   /* A database that the sweep searches too, unless this is STORE. */
    bool uses_store_copy; /* Uses `model.store_copy` instead of `model.store`. */

    int id;
    bool is_alive;
    bool was_killed;
    move_engine *engine; /* Set while the move runs. */
    qbr_status status;
    uint64_t reported_count; /* Items that the job reports as moved or dead-lettered. */
    unsigned result_counts[XA_ABANDONED + 1];
    xa_id last_in_doubt;
} sim_process;

extern sim_process processes[MAX_PROCESSES];
extern int process_count; /* Includes HARNESS_PROCESS. */

sim_process *process_start(const sim_process *command);
void process_wait_for_exit(const sim_process *process);
void process_kill(sim_process *process);

/** Checks the counts that each finished job reported against the oracle. */
void processes_check_reports(void);

#endif
