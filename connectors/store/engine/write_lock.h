/* The lock that serializes the writes of all the processes of a node. Waiters hold nothing, so a
 * stopped waiter blocks no other. One thread of a handle at a time may wait for the lock or hold
 * it. */
#ifndef QB_STORE_ENGINE_WRITE_LOCK_H
#define QB_STORE_ENGINE_WRITE_LOCK_H

#include "store/engine/lock_file.h"

enum {
    WRITE_LOCK_POLL_MS = 50 /* The death of the holder wakes nobody. */
};

/** Locks @p mutex and acquires the lock, holding neither while waiting. Fails with
 * QBR_CAUSE_LOCKED when one holder has kept the lock for the thread's qb_lock_timeout. */
qbr_status write_lock_acquire(store_lock_file *lock_file, pthread_mutex_t *mutex, qbr_error *error);
void write_lock_release(store_lock_file *lock_file, pthread_mutex_t *mutex);

/** For a thread that waits behind another thread's write_lock_acquire(): fails as that function
 * would for the calling thread. */
qbr_status write_lock_check_timeout(const store_lock_file *lock_file, qbr_error *error);

/** Waits briefly for the current write to end. Returns false if that write is still in progress. */
bool write_lock_wait_for_write(const store_lock_file *lock_file);

#endif
