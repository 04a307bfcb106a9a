/* Fibers: stacks that are switched without a system call. A fiber can be discarded at any point and
 * restarted, which is how a simulated thread is killed. */
#ifndef SIM_FIBER_H
#define SIM_FIBER_H

enum {
    MAX_FIBERS = 64
};

/** Runs fiber @p index until the fiber suspends: from the start of @p body, or from its last
 * suspension if @p body is nullptr. @p body must not return. */
void fiber_resume(int index, void (*body)(void));

void fiber_suspend(void);

#endif
