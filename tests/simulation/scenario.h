/* Generates a scenario from the seed. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include "model.h"

sim_scenario scenario_generate(void);

#endif
