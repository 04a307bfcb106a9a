/* Turns the command into qbridge-system-faults, whose store is on the disk that power/disk.h
 * describes.
 *
 *   SYSTEM_FAULT=KIND:N      injects a fault at the Nth event of KIND. N = 0 only counts events.
 *   SYSTEM_FAULT_COUNT=FILE  writes the event count to FILE at exit, except after a power loss
 *   SYSTEM_FAULT_SHARED      if set, closing the store does not checkpoint, as for a shared store
 *   SYSTEM_FAULT_NO_SYNC     if set, a sync does nothing
 */
#ifndef TESTS_POWER_INJECTION_FAULT_INJECTION_H
#define TESTS_POWER_INJECTION_FAULT_INJECTION_H

/** The names that the linker's --wrap gives to a wrapper, and to the wrapped function. */
#define WRAPPER(name) __wrap_##name
#define ORIGINAL(name) __real_##name

/** Counts an event, and returns whether the event is the Nth. */
bool fault_should_inject(const char *kind);

/** Counts an event, and returns whether the event is the Nth or later. */
bool fault_should_inject_persistent(const char *kind);

/** Counts an event of kind "cut", and kills the process if the event is the Nth. */
void fault_maybe_lose_power(void);

#endif
