/* Checks of the global invariants, numbered as in xa/README.md. */
#ifndef SIM_INVARIANTS_H
#define SIM_INVARIANTS_H

/** Checks the invariants that hold after every step, on both the live and the durable state. */
void check_step_invariants(void);

/** Checks that no branch remains and no run is unresolved. Must be called after recovery. */
void check_all_resolved(void);

/** Checks the final location of every item. Must be called after a job has run without faults. */
void check_all_delivered(void);

#endif
