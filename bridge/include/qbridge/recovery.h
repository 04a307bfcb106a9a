/** @file
 * Transactions that a crash or an outage left unresolved. Recovery is automatic whenever a queue is
 * read or a move starts; these calls let an operator inspect, trigger or override recovery.
 */
#ifndef QBRIDGE_RECOVERY_H
#define QBRIDGE_RECOVERY_H

#include <qbridge/node.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum qbr_tx_state {
    QBR_TX_RUNNING,     /**< Will be resolved by its job, which is alive. */
    QBR_TX_WAITING,     /**< Will be recovered once every resource is reachable. */
    QBR_TX_IN_DOUBT,    /**< No record is authoritative. Must be resolved by an operator. */
    QBR_TX_FOREIGN,     /**< Belongs to another node. */
    QBR_TX_COMMITTED,   /**< By this call. */
    QBR_TX_ROLLED_BACK, /**< By this call. */
    QBR_TX_DAMAGED,     /**< Resolved against its decision, by this call or in SQL. */
    QBR_TX_ABANDONED    /**< This call abandoned its unreachable database. */
} qbr_tx_state;

/** One transaction, at one resource. */
typedef struct qbr_tx_info {
    const char *id;
    qbr_tx_state state;
    const char *database; /**< An address with no password, or NULL for the node's own store. */
    const char *reason;
    int64_t started_at; /**< When its job began, or 0. */
} qbr_tx_info;

typedef void qbr_tx_fn(void *context, const qbr_tx_info *tx);

typedef enum qbr_recovery_action {
    QBR_RECOVER,         /**< Resolve every transaction that can be resolved. */
    QBR_RECOVER_LIST,    /**< Change nothing. */
    QBR_RECOVER_COMMIT,  /**< Commit transaction `id`. */
    QBR_RECOVER_ROLLBACK /**< Roll back transaction `id`. */
} qbr_recovery_action;

typedef struct qbr_recovery_options {
    size_t size;
    qbr_recovery_action action;
    const char *id;
    /** Resolve `id` even if its decision is contrary or cannot be read. */
    bool force;
    /** A database, or "peer:NAME", to search for orphaned branches. Recovery also uses its
     * credentials. */
    const char *database;
    qbr_tx_fn *visit;
    void *context;
} qbr_recovery_options;

#define QBR_RECOVERY_OPTIONS_INIT {.size = sizeof(qbr_recovery_options)}

/**
 * Processes the unresolved transactions, and calls `visit` for each.
 *
 * @return QBR_UNKNOWN if QBR_RECOVER had to leave any transaction unresolved.
 */
QBR_API qbr_status qbr_node_recover(qbr_node *node, const qbr_recovery_options *options,
                                    qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif
