/** @file
 * How qbridge reports failure.
 *
 * A function that can fail returns a qbr_status, and takes a qbr_error as its last argument, which
 * must not be NULL. The error is filled in only when the status is a failure.
 */
#ifndef QBRIDGE_ERROR_H
#define QBRIDGE_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

/** Marks what the shared library exports. */
#define QBR_API __attribute__((visibility("default")))

/* qbridge's own build defines this as [[nodiscard]]. */
#ifndef QBR_STATUS_ATTRIBUTES
#define QBR_STATUS_ATTRIBUTES
#endif

/** The class of a result, which tells the caller what to do next. */
typedef enum QBR_STATUS_ATTRIBUTES qbr_status {
    QBR_OK = 0,
    /** Nothing arrived before the timeout. This is not a failure. */
    QBR_TIMEOUT,
    /** One item is invalid. Reject that item; the other items can proceed. */
    QBR_ITEM,
    /** Nothing was changed, and the same call may succeed later. */
    QBR_TRANSIENT,
    /** Nothing was changed, and repeating the call will not help until the cause is fixed. */
    QBR_FAILED,
    /** A commit may or may not have happened. Do not repeat the work: recovery will resolve the
     * outcome. */
    QBR_UNKNOWN,
    /** The arguments are invalid. */
    QBR_USAGE
} qbr_status;

/** The particular cause, on which a program might act. More may be added. */
typedef enum qbr_cause {
    QBR_CAUSE_OTHER = 0,
    QBR_CAUSE_NOT_FOUND,      /**< No such node, queue, table or transaction. */
    QBR_CAUSE_EXISTS,         /**< The queue, or the row's key, already exists. */
    QBR_CAUSE_TOO_LARGE,      /**< The message exceeds a size limit. */
    QBR_CAUSE_QUEUE_FULL,     /**< The queue has reached its quota, or the disk is full. */
    QBR_CAUSE_MISFIT,         /**< The message's keys do not match the table's columns. */
    QBR_CAUSE_CANNOT_PREPARE, /**< The database will not prepare this transaction. */
    QBR_CAUSE_DISCONNECTED,   /**< The connection was lost, or could not be opened. */
    QBR_CAUSE_REFUSED,        /**< The database answered a login or a commit with an error. */
    QBR_CAUSE_OUTDATED,       /**< The table changed while in use. */
    QBR_CAUSE_OVERTAKEN,      /**< Rolled back because an earlier transaction failed. */
    /** A database's branch of a committed transaction was rolled back externally. */
    QBR_CAUSE_DAMAGED,
    /** The process lacks permission for the node's directory or files. */
    QBR_CAUSE_NODE_PERMISSION,
    /** The node's store is damaged. With QBR_TRANSIENT, the damage has been quarantined. */
    QBR_CAUSE_CORRUPT,
    QBR_CAUSE_LOCKED /**< Another process has held the node's write lock for too long. */
} qbr_cause;

/** A failure. Owns no memory, can be copied, and never holds a password. */
typedef struct qbr_error {
    qbr_status status;
    qbr_cause cause;
    char message[768]; /**< What happened, on one line. */
    char hint[512];    /**< A suggested fix, or empty. */
} qbr_error;

#ifdef __cplusplus
}
#endif

#endif
