/** @file
 * A node's queues as an X/Open resource manager, for another transaction manager to drive.
 *
 * The string for xa_open() is the node's directory, or empty for the default one. A branch must be
 * prepared on any thread of the process that started the branch; after that any process can finish
 * the branch. qbridge never resolves such a branch by itself. "qbridge tx resolve" does so
 * heuristically, and the manager then gets XA_HEURCOM or XA_HEURRB. There are no asynchronous
 * calls.
 */
#ifndef QBRIDGE_XA_H
#define QBRIDGE_XA_H

#include <qbridge/tx.h>

#ifdef __cplusplus
extern "C" {
#endif

struct xa_switch_t; /* From the transaction manager's xa.h. */

QBR_API extern const struct xa_switch_t qbr_xa_switch;

/** Returns the node that this thread opened as @p rmid, or NULL. Close its queues before
 * xa_close(). */
QBR_API qbr_node *qbr_xa_node(int rmid);

/** Returns the transaction of the branch that this thread is working on, or NULL. Use the
 * transaction to send and receive until xa_end(). Only the manager can end the transaction. */
QBR_API qbr_tx *qbr_xa_tx(int rmid);

#ifdef __cplusplus
}
#endif

#endif
