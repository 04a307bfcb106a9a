/* Turns the command into qbridge-faulty. Each fault is enabled by an environment variable:
 *
 *   FAULT_AT=7 or decided:2   selects the 7th step of the protocol, or the 2nd named "decided"
 *   FAULT_DO=COMMAND          runs COMMAND at that step; by default the process is killed
 *   FAULT_DISK_FULL=BYTES     the store's writes fail once their total size exceeds BYTES
 *   FAULT_SYNC=N              the store's Nth sync fails
 *   FAULT_TRACE=FILE          appends a line to FILE for each step and each sync
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*): the linker chooses the name */
void __wrap_xa_mark_crash_point(const char *name);

static long get_env_number(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, nullptr, 10) : -1;
}

static void trace_event(const char *event)
{
    const char *path = getenv("FAULT_TRACE");
    const int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
    if (file >= 0) {
        dprintf(file, "%s\n", event);
        close(file);
    }
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*) */
void __wrap_xa_mark_crash_point(const char *name)
{
    static atomic_long step_count;
    const char *fault_step = getenv("FAULT_AT");
    const char *colon = fault_step ? strchr(fault_step, ':') : nullptr;
    trace_event(name);
    if (!fault_step || (colon && strncmp(fault_step, name, (size_t)(colon - fault_step)) != 0) ||
        ++step_count != strtol(colon ? colon + 1 : fault_step, nullptr, 10))
        return;
    if (!getenv("FAULT_DO"))
        raise(SIGKILL);
    else if (system(getenv("FAULT_DO")) != 0) /* NOLINT(cert-env33-c) */
        abort();
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
INTERPOSED ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset)
{
    static atomic_long written_bytes;
    const long max_bytes = get_env_number("FAULT_DISK_FULL");
    if (max_bytes >= 0 && atomic_fetch_add(&written_bytes, (long)size) + (long)size > max_bytes) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
INTERPOSED int fdatasync(int file)
{
    static atomic_long sync_count;
    trace_event("sync");
    if (++sync_count == get_env_number("FAULT_SYNC")) {
        errno = EIO;
        return -1;
    }
    return (int)syscall(SYS_fdatasync, file);
}
