/* The internal definition of qbr_tx. */
#ifndef QB_CLIENT_TX_H
#define QB_CLIENT_TX_H

#include <qbridge/tx.h>

#include "base/vector.h"
#include "client/resource.h"
#include "core/source.h"
#include "message/message.h"
#include "node/node.h"
#include "node/run_pool.h"
#include "store/queue/queue.h"
#include "tm/tx.h"

/** A queue that a transaction has received from. The source stays open until the transaction ends,
 * because a peer's lease must last that long. */
typedef struct tx_source {
    qb_source *source;
    qb_session *session;
    char address[QB_QUEUE_NAME_SIZE];
    size_t received_count;
    qb_batch prefetched; /* Items claimed from a local queue. Those not yet received are
                            QB_SKIP_UNCONFIRMED. */
    size_t next_index;   /* All items of `prefetched` before this index are received. */
} tx_source;

struct qbr_tx {
    qbr_node *node;
    xa_tx *tx;
    bool non_transactional;
    bool is_borrowed; /* In use by a handler or an XA application, which must not end the
                         transaction. */
    bool is_foreign;  /* Another transaction manager decides the outcome. */
    uint64_t unmatched_count;
    enlisted_resources enlisted;
    QB_VECTOR(tx_source) sources;
    /* Unless its status is QBR_OK, the error that made the transaction rollback-only. */
    qbr_error failure;
    pooled_run pooled; /* A borrowed transaction uses only the id generator. */
};

/** Commits @p tx if @p status is QBR_OK. Otherwise rolls @p tx back and returns @p status. */
qbr_status tx_commit_or_rollback(qbr_tx *tx, qbr_status status, qbr_error *error);

/** Prepares and frees the foreign transaction @p tx. See store_branch_set_superior() for @p xid and
 * @p token. After a failure, the branch may nevertheless be prepared. */
qbr_status tx_prepare_subordinate(qbr_tx *tx, qb_span xid, const char *token, qbr_error *error);

#endif
