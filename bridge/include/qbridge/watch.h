/** @file
 * A watch runs a callback when a queue's depth, or the age of its oldest message, reaches a
 * threshold. Each trigger fires once when its condition becomes true, or at the start if the
 * condition is already true.
 */
#ifndef QBRIDGE_WATCH_H
#define QBRIDGE_WATCH_H

#include <qbridge/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_watch qbr_watch;

typedef enum qbr_trigger {
    QBR_TRIGGER_DEPTH,
    QBR_TRIGGER_AGE
} qbr_trigger;

typedef struct qbr_watch_options {
    size_t size;
    const char *queue;
    int64_t depth;  /**< Fire when the depth reaches this. */
    int64_t age_ms; /**< Fire when a message has been ready for this long. */
    /** Poll at this interval. By default the watch is woken by each change, and is otherwise idle.
     * The watch polls a peer's queue twice a second, and waits while the peer is unreachable. */
    int64_t every_ms;
    /** Runs on the watch's thread. May call qbr_watch_stop(). */
    void (*on_fire)(void *context, qbr_trigger trigger, const qbr_queue_info *queue);
    void *context;
} qbr_watch_options;

#define QBR_WATCH_OPTIONS_INIT {.size = sizeof(qbr_watch_options)}

QBR_API qbr_status qbr_watch_new(qbr_watch **out, qbr_node *node, const qbr_watch_options *options,
                                 qbr_error *error);

/** Watches on the calling thread until the watch is stopped, or the queue is deleted. */
QBR_API qbr_status qbr_watch_run(qbr_watch *watch, qbr_error *error);

/** Like qbr_watch_run(), but on a background thread. A failure goes to the node's log. */
QBR_API qbr_status qbr_watch_start(qbr_watch *watch, qbr_error *error);

/** May be called from any thread or a signal handler. Does not wait. */
QBR_API void qbr_watch_stop(qbr_watch *watch);

/** Stops a watch that is in the background, and waits for its thread. */
QBR_API void qbr_watch_free(qbr_watch *watch);

#ifdef __cplusplus
}
#endif

#endif
