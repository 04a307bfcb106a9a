/* The lock file, through which the processes that share a node serialize writes, own runs and wake
 * each other. All its locks belong to open file descriptions, so the kernel releases them however a
 * process exits. */
#ifndef QB_STORE_ENGINE_LOCK_FILE_H
#define QB_STORE_ENGINE_LOCK_FILE_H

#include <errno.h>

#include "base/wait.h"
#include "tm/log.h"

#define LOCK_FILE_NAME "qbridge.lock"

enum {
    LOCK_FILE_EVENT_COUNT = 512,
    STORE_PATH_SIZE = 256
};

typedef struct lock_file_page {
    /* The store's clock at its last synced commit. A store with a lower clock is an older
     * version. */
    _Atomic int64_t clock;
    qb_event receiver_events[LOCK_FILE_EVENT_COUNT];
    qb_event watcher_events[LOCK_FILE_EVENT_COUNT];
    _Atomic bool sync_failed; /* The last sync of the write-ahead log did not succeed. */

    /* For write_lock.c. */
    _Atomic bool is_handed_off; /* The lock is reserved for a writer that has been woken. */
    _Atomic bool has_observers; /* A reader waits for `write_ended`. */
    _Atomic int32_t writer_pid; /* The holder of the lock, or 0. Stale if the holder has died. */
    qb_event unlocked;
    qb_event write_ended;

    qb_event settings_changed; /* The limits of a queue, or the subscriptions of a topic. */
} lock_file_page;

typedef struct store_lock_file {
    int directory;                        /* Not owned. -1 for a node in memory. */
    char directory_path[STORE_PATH_SIZE]; /* For error messages, and truncated to fit in one. */
    int file;
    lock_file_page *page;
    void (*warn)(void *context, const char *line); /* Or nullptr. */
    void *warn_context;

    /* For write_lock.c: since when this handle has waited for one holder of the lock, or 0, and the
     * value of `unlocked` during that time. */
    _Atomic int64_t stalled_since;
    uint32_t stalled_sequence;
    bool has_reported_stall;
} store_lock_file;

qbr_status lock_file_open(store_lock_file *lock_file, int directory, const char *directory_path,
                          qbr_error *error);
void lock_file_close(store_lock_file *lock_file);

/** Tries to lock the byte that excludes other writers. Sets errno on failure. */
bool lock_file_try_lock(const store_lock_file *lock_file);
void lock_file_unlock(const store_lock_file *lock_file);
bool lock_file_is_locked_by_another(const store_lock_file *lock_file);

/** Describes errno, after a failure to perform @p action on the file. */
qbr_status lock_file_fail(const store_lock_file *lock_file, const char *action, qbr_error *error);

void lock_file_warn(const store_lock_file *lock_file, const char *line);

/** Implements xa_log_ops.lock. Closing @p handle releases the lock. */
qbr_status lock_file_lock_run(const store_lock_file *lock_file, uint64_t run, xa_lock_kind kind,
                              int *handle, qbr_error *error);

/** Returns the event that the receivers of @p queue_id wait on. Queues may share an event. */
qb_event *lock_file_get_receiver_event(const store_lock_file *lock_file, int64_t queue_id);

/** Returns the event that is also signaled when messages leave @p queue_id. */
qb_event *lock_file_get_watcher_event(const store_lock_file *lock_file, int64_t queue_id);

/** Returns the cause for @p error_code, the errno value of a call on the node's files. */
static inline qbr_cause store_get_errno_cause(int error_code)
{
    return error_code == EACCES ? QBR_CAUSE_NODE_PERMISSION : QBR_CAUSE_OTHER;
}

#endif
