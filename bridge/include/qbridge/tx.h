/** @file
 * A transaction makes any number of sends and receives happen together or not at all, with the
 * work of any resources that are enlisted (see qbridge/resource.h). One thread may use a
 * transaction at a time.
 */
#ifndef QBRIDGE_TX_H
#define QBRIDGE_TX_H

#include <qbridge/node.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_tx qbr_tx;

/** Begins a transaction, which must end in qbr_tx_commit() or qbr_tx_rollback(). */
QBR_API qbr_status qbr_tx_begin(qbr_tx **out, qbr_node *node, qbr_error *error);

/** Begins a group of sends and receives on plain queues, which share one write to the disk. */
QBR_API qbr_status qbr_tx_begin_plain(qbr_tx **out, qbr_node *node, qbr_error *error);

/**
 * Makes the messages that @p tx sends to a peer's queue an atomic run, which becomes visible there
 * all at once. Otherwise they arrive batch by batch.
 *
 * @return QBR_USAGE if @p tx has already sent a message.
 */
QBR_API qbr_status qbr_tx_set_atomic_run(qbr_tx *tx, qbr_error *error);

/**
 * Commits durably, and frees @p tx whatever the result. Threads that commit concurrently share an
 * fsync.
 *
 * @return QBR_UNKNOWN if @p tx may have committed: do not repeat the work, since recovery will make
 *         all of the work happen or none. Any other failure means that @p tx rolled back.
 */
QBR_API qbr_status qbr_tx_commit(qbr_tx *tx, qbr_error *error);

/** Discards the sends, returns the received messages to their positions, and frees @p tx. */
QBR_API void qbr_tx_rollback(qbr_tx *tx);

#ifdef __cplusplus
}
#endif

#endif
