/* The system calls and pthread functions that the product uses, implemented on the scheduler. The
 * linker's --wrap redirects the calls here. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "base/wait.h"
#include "model.h"

int simulated_clock(clockid_t clock, struct timespec *out) __asm__("__wrap_clock_gettime");
long simulated_syscall(long number, ...) __asm__("__wrap_syscall");
ssize_t simulated_random(void *out, size_t size, unsigned flags) __asm__("__wrap_getrandom");
int simulated_lock(pthread_mutex_t *mutex) __asm__("__wrap_pthread_mutex_lock");
int simulated_unlock(pthread_mutex_t *mutex) __asm__("__wrap_pthread_mutex_unlock");
int simulated_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                     void *context) __asm__("__wrap_pthread_create");
int simulated_join(pthread_t thread, void **result) __asm__("__wrap_pthread_join");
void simulated_step(const char *name) __asm__("__wrap_xa_mark_crash_point");

int simulated_clock(clockid_t clock, struct timespec *out)
{
    (void)clock;
    *out = (struct timespec){sim.now / 1000, sim.now % 1000 * 1000000};
    return 0;
}

/* A futex wait may wake spuriously, or last much longer than @p timeout. */
static void wait_on_futex(void *event, uint32_t expected_value, const struct timespec *timeout)
{
    sim_yield();
    if (*(qb_event *)event != expected_value || sim_random_one_in(32))
        return;
    sim_wait(event,
             timeout ? timeout->tv_sec * 1000 + timeout->tv_nsec / 1000000 + sim_random_below(200)
                     : NO_TIMEOUT);
}

long simulated_syscall(long number, ...)
{
    va_list arguments;
    va_start(arguments, number);
    sim_check(number == SYS_futex, "system call %ld is not simulated", number);
    void *event = va_arg(arguments, qb_event *);
    const int operation = va_arg(arguments, int);
    const uint32_t expected_value = va_arg(arguments, uint32_t);
    if (operation == FUTEX_WAIT)
        wait_on_futex(event, expected_value, va_arg(arguments, const struct timespec *));
    else
        sim_wake(event);
    va_end(arguments);
    return 0;
}

ssize_t simulated_random(void *out, size_t size, unsigned flags)
{
    (void)flags;
    if (should_inject_fault(FAULT_EXHAUSTION))
        return -1;
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)out)[i] = (unsigned char)sim_random();
    return (ssize_t)size;
}

/* The first byte of @p mutex, initially 0, is nonzero while the mutex is locked. */
int simulated_lock(pthread_mutex_t *mutex)
{
    sim_yield();
    while (*(char *)mutex)
        sim_wait(mutex, NO_TIMEOUT);
    *(char *)mutex = 1;
    return 0;
}

int simulated_unlock(pthread_mutex_t *mutex)
{
    sim_check(*(char *)mutex, "a mutex was unlocked twice");
    *(char *)mutex = 0;
    sim_wake(mutex);
    return 0;
}

int simulated_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                     void *context)
{
    (void)attributes;
    if (should_inject_fault(FAULT_EXHAUSTION))
        return EAGAIN;
    *thread = (pthread_t)sim_spawn(sim.process_id, body, context);
    return 0;
}

int simulated_join(pthread_t thread, void **result)
{
    (void)result;
    sim_join((int)thread);
    return 0;
}

void simulated_step(const char *name)
{
    sim_step(name);
}
