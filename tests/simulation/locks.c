#include "locks.h"

#include "oracle.h"

typedef struct run_lock {
    const store_file *file; /* nullptr if the slot is free. */
    uint64_t run;
    xa_lock_kind kind;
    int process_id;
} run_lock;

static run_lock locks[MAX_PROCESSES];

void locks_reset(void)
{
    memset(locks, 0, sizeof locks);
}

static const run_lock *find_lock(const store_file *file, uint64_t run)
{
    for (size_t i = 0; i < QB_COUNT(locks); i++)
        if (locks[i].file == file && locks[i].run == run)
            return &locks[i];
    return nullptr;
}

int locks_acquire(const store_file *file, uint64_t run, xa_lock_kind kind)
{
    const run_lock *conflicting;
    while ((conflicting = find_lock(file, run)) != nullptr) {
        if (kind == XA_LOCK_OWNER || conflicting->kind == XA_LOCK_OWNER)
            return -1;
        sim_wait(locks, NO_TIMEOUT);
    }
    const run_lock *free_slot = find_lock(nullptr, 0);
    sim_check(free_slot, "invariant 6: locks are never given up");
    if (!free_slot)
        return -1;
    const int handle = (int)(free_slot - locks);
    locks[handle] = (run_lock){file, run, kind, sim.process_id};
    if (kind == XA_LOCK_OWNER && run != EXCLUSIVE_LOCK)
        oracle_begin_run(run);
    return handle;
}

void locks_release(int handle)
{
    sim_check(handle >= 0 && locks[handle].file && locks[handle].process_id == sim.process_id,
              "invariant 6: a lock is given up by a process that does not hold it");
    if (handle >= 0)
        locks[handle] = (run_lock){0};
    sim_wake(locks);
}

int locks_reclaim(int process_id)
{
    int count = 0;
    for (size_t i = 0; i < QB_COUNT(locks); i++) {
        if (locks[i].file && locks[i].process_id == process_id) {
            locks[i] = (run_lock){0};
            count++;
        }
    }
    sim_wake(locks);
    return count;
}

void locks_check_ownership(const xa_id *id)
{
    bool is_locked = false;
    for (size_t i = 0; i < QB_COUNT(locks); i++)
        is_locked |=
            locks[i].file && locks[i].run == id->run && locks[i].process_id == sim.process_id;
    sim_check(strcmp(id->node, LOCAL_NODE) == 0, "invariant 6: another node's branch is touched");
    sim_check(is_locked, "invariant 6: a branch is finished without its run's lock");
}
