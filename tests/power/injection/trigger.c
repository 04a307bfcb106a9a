/* Counts events, and selects the event at which to inject the fault. Each step of the protocol is a
 * possible power loss. */
#include "power/injection/fault_injection.h"
#include "tm/crash_point.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TIMEOUT_SECONDS = 90
};

typeof(xa_mark_crash_point) WRAPPER(xa_mark_crash_point);

static char fault_kind[16];
static long fault_event_number;
static atomic_long event_count;

[[gnu::constructor]] static void read_setting(void)
{
    const char *setting = getenv("SYSTEM_FAULT");
    const char *colon = setting ? strchr(setting, ':') : nullptr;
    if (colon) {
        snprintf(fault_kind, sizeof fault_kind, "%.*s", (int)(colon - setting), setting);
        fault_event_number = strtol(colon + 1, nullptr, 10);
    }
    const char *scale = getenv("TEST_TIMEOUT_SCALE");
    alarm(TIMEOUT_SECONDS * (scale ? (unsigned)strtoul(scale, nullptr, 10) : 1));
}

[[gnu::destructor]] static void write_count(void)
{
    const char *path = getenv("SYSTEM_FAULT_COUNT");
    FILE *file = path ? fopen(path, "we") : nullptr;
    if (file) {
        fprintf(file, "%ld\n", (long)event_count);
        (void)fclose(file);
    }
}

bool fault_should_inject(const char *kind)
{
    return strcmp(kind, fault_kind) == 0 && ++event_count == fault_event_number;
}

bool fault_should_inject_persistent(const char *kind)
{
    return strcmp(kind, fault_kind) == 0 && ++event_count >= fault_event_number &&
           fault_event_number > 0;
}

void fault_maybe_lose_power(void)
{
    if (fault_should_inject("cut")) {
        fputs("power cut\n", stderr);
        raise(SIGKILL);
    }
}

void WRAPPER(xa_mark_crash_point)(const char *name)
{
    (void)name;
    fault_maybe_lose_power();
}
