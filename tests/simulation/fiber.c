/* With _FORTIFY_SOURCE, longjmp aborts on a jump to another stack. */
#undef _FORTIFY_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#include "fiber.h"

#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

/* These functions exist only under AddressSanitizer. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

enum {
    STACK_SIZE = 256 << 10,
    GUARD_SIZE = 64 << 10
};

typedef struct sim_fiber {
    const void *stack;
    size_t size;
    void *fake_stack;
    jmp_buf start;
    jmp_buf suspended;
} sim_fiber;

static sim_fiber fibers[MAX_FIBERS];
static sim_fiber scheduler_fiber;
static sim_fiber *running_fiber;
static void (*next_body)(void);

static void start_switch(sim_fiber *from, const sim_fiber *to)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&from->fake_stack, to->stack, to->size);
}

static void finish_switch(const sim_fiber *current)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(
            current->fake_stack, current == &scheduler_fiber ? nullptr : &scheduler_fiber.stack,
            current == &scheduler_fiber ? nullptr : &scheduler_fiber.size);
}

/* This function never returns, so the jump buffer `start` stays valid. */
static void enter_fiber(void)
{
    (void)_setjmp(running_fiber->start);
    finish_switch(running_fiber);
    next_body();
    abort();
}

static void create_fiber(sim_fiber *fiber)
{
    static ucontext_t context;
    char *memory = mmap(nullptr, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, GUARD_SIZE, PROT_NONE) || getcontext(&context))
        abort();
    fiber->stack = context.uc_stack.ss_sp = memory + GUARD_SIZE;
    fiber->size = context.uc_stack.ss_size = STACK_SIZE;
    makecontext(&context, enter_fiber, 0);
    start_switch(&scheduler_fiber, fiber);
    setcontext(&context);
    abort();
}

void fiber_resume(int index, void (*body)(void))
{
    running_fiber = &fibers[index];
    next_body = body;
    if (_setjmp(scheduler_fiber.suspended) == 0) {
        if (!running_fiber->stack)
            create_fiber(running_fiber);
        start_switch(&scheduler_fiber, running_fiber);
        _longjmp(next_body ? running_fiber->start : running_fiber->suspended, 1);
    }
    finish_switch(&scheduler_fiber);
}

void fiber_suspend(void)
{
    if (_setjmp(running_fiber->suspended) == 0) {
        start_switch(running_fiber, &scheduler_fiber);
        _longjmp(scheduler_fiber.suspended, 1);
    }
    finish_switch(running_fiber);
}
