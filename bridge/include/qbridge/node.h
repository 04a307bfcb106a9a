/** @file
 * A node is a directory that holds queues and commit decisions. Any number of processes can use a
 * node at once, with no daemon, and any number of threads can share one handle.
 */
#ifndef QBRIDGE_NODE_H
#define QBRIDGE_NODE_H

#include <qbridge/error.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_node qbr_node;

typedef enum qbr_node_mode {
    QBR_NODE_EXISTING, /**< Fail with QBR_CAUSE_NOT_FOUND if there is no node. */
    QBR_NODE_CREATE,   /**< Create the node if missing. */
    /** A new node with no directory. The node and its messages are lost on close, so databases
     * commit with such a node by QBR_COMMIT_MARKER, which leaves nothing prepared. */
    QBR_NODE_MEMORY
} qbr_node_mode;

typedef struct qbr_node_info {
    const char *directory; /**< NULL for a node in memory. */
    const char *id;
    int format;
    int64_t created_at;
    int64_t file_bytes;
    /** NULL, or why the node refuses to work until qbr_node_adopt(). */
    const char *needs_adoption;
    /** NULL, or what qbr_node_join() set. */
    const char *name;
    const char *shared_directory;
    int64_t available_bytes; /**< In the node's file system. */
    bool is_nearly_full;     /**< New messages are refused for lack of space, or soon will be. */
    int64_t quarantined;     /**< The number of messages in the quarantine. */
} qbr_node_info;

typedef void qbr_node_fn(void *context, const qbr_node_info *node);

/** Receives a log line about a condition that needs an operator's attention. May be called on any
 * thread. */
typedef void qbr_log_fn(void *context, const char *line);

/** What a move, a processor or a watch is doing. */
typedef enum qbr_activity {
    QBR_LOOKING,    /**< Has started to poll for work. */
    QBR_PROGRESSED, /**< Has committed work. */
    QBR_IDLING,     /**< Has found no work, and is waiting. */
    QBR_STALLED     /**< Has failed, and will retry. */
} qbr_activity;

/** @p trouble is the error text if @p activity is QBR_STALLED, and otherwise NULL. May be called
 * concurrently. */
typedef void qbr_pulse_fn(void *context, qbr_activity activity, const char *trouble);

/** Returns the library's version, such as "1.2.3". */
QBR_API const char *qbr_version(void);

/** Opens a node. A NULL @p directory means $QBRIDGE_NODE, or else "qbridge" under the XDG data
 * directory. */
QBR_API qbr_status qbr_node_open(qbr_node **out, const char *directory, qbr_node_mode mode,
                                 qbr_error *error);

/** Closes a node. First close or free everything that was created from @p node. */
QBR_API void qbr_node_close(qbr_node *node);

/** Sets the callback for warnings, which are discarded by default. Must be called before other
 * threads use @p node. */
QBR_API void qbr_node_set_log(qbr_node *node, qbr_log_fn *log, void *context);

/** Sets the callback that receives the activity of this handle's jobs, for health checks. Must be
 * called before other threads use @p node. */
QBR_API void qbr_node_set_pulse(qbr_node *node, qbr_pulse_fn *callback, void *context);

/** Calls @p visit once. */
QBR_API qbr_status qbr_node_describe(qbr_node *node, qbr_node_fn *visit, void *context,
                                     qbr_error *error);

/**
 * Accepts a node that was copied, restored from a backup, or moved between file systems.
 *
 * Such a node may have missed decisions, so afterwards the node presumes nothing about the
 * transactions that were open: resolve them with qbr_node_recover(). Pass @p generates_new_id if
 * the original stays in use. Nothing else may be using the node.
 */
QBR_API qbr_status qbr_node_adopt(qbr_node *node, bool generates_new_id, qbr_error *error);

/** Verifies the store's file and checksums, and that its tables are consistent with its messages.
 * Sets @p messages to the message count. Fails with QBR_CAUSE_CORRUPT and the first finding, and
 * logs further findings. Other handles can work concurrently. */
QBR_API qbr_status qbr_node_check(qbr_node *node, int64_t *messages, qbr_error *error);

/** Copies a consistent snapshot of the store into @p directory, which must be new or empty. Other
 * handles can work concurrently. The copy is a node that needs qbr_node_adopt(). */
QBR_API qbr_status qbr_node_back_up(qbr_node *node, const char *directory, qbr_error *error);

/** Stops the process with SIGSTOP, as soon as it holds no node's write lock. Call this from a
 * handler of SIGTSTP, so that a suspended process blocks no other. Async-signal-safe. */
QBR_API void qbr_suspend_process(void);

#ifdef __cplusplus
}
#endif

#endif
