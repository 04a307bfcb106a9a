/* One schedule: commands run under fault injection, then injection stops, and recovery and a final
 * job must reach a consistent state. */
#ifndef SIM_SCHEDULE_H
#define SIM_SCHEDULE_H

#include "model.h"

/** Resets the model, with no process and no session. Call sim_reset() first. */
void schedule_prepare(const sim_scenario *scenario, unsigned max_faults);

/** Runs the schedule of @p seed. Returns false if a check failed; `sim.failure` has the message. */
bool schedule_run(uint64_t seed, bool tracing);

#endif
