/* The locks in a store's lock file, which are released when their process exits (invariant 6). */
#ifndef SIM_LOCKS_H
#define SIM_LOCKS_H

#include "model.h"
#include "tm/log.h"

enum {
    EXCLUSIVE_LOCK = 1 /* Not a run id: the lock of the only reader of an ordered source. */
};

void locks_reset(void);

/** Returns a handle, or -1 if a running process owns @p run. */
int locks_acquire(const store_file *file, uint64_t run, xa_lock_kind kind);
void locks_release(int handle);

/** Releases the locks of @p process_id, and returns their count. */
int locks_reclaim(int process_id);

/** Fails unless branch @p id belongs to this node and the current process holds its run's lock. */
void locks_check_ownership(const xa_id *id);

#endif
