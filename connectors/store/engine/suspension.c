#include "store/engine/suspension.h"

#include "base/wait.h"

enum : unsigned {
    REQUESTED = 1,
    ONE_DEFERRAL = 2
};

static _Atomic unsigned state; /* REQUESTED, plus ONE_DEFERRAL for each deferral. */

static void suspend_process(void)
{
    (void)raise(SIGSTOP);
    atomic_fetch_and(&state, ~REQUESTED);
}

void suspension_request(void)
{
    if (atomic_fetch_or(&state, REQUESTED) == 0)
        suspend_process();
}

void suspension_defer(void)
{
    for (;;) {
        unsigned expected = state;
        if (expected & REQUESTED)
            qb_sleep(1, nullptr);
        else if (atomic_compare_exchange_weak(&state, &expected, expected + ONE_DEFERRAL))
            return;
    }
}

void suspension_allow(void)
{
    if (atomic_fetch_sub(&state, ONE_DEFERRAL) == ONE_DEFERRAL + REQUESTED)
        suspend_process();
}
