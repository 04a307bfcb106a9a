/* External faults, which are injected between two steps. */
#ifndef TESTS_SIMULATION_FAULT_INJECTION_H
#define TESTS_SIMULATION_FAULT_INJECTION_H

void inject_external_faults(void);

#endif
