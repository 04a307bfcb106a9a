#include "client/tx.h"

#include <stdlib.h>

#include "store/queue/branch.h"

static void destroy_tx(qbr_tx *tx)
{
    xa_run_close(tx->pooled.run, nullptr);
    free(tx);
}

qbr_status qbr_tx_begin(qbr_tx **out, qbr_node *node, qbr_error *error)
{
    qbr_tx *tx = calloc(1, sizeof *tx);
    *out = nullptr;
    if (!tx)
        return qb_fail_memory(error);
    if (node_acquire_run(node, &tx->pooled, error) != QBR_OK ||
        xa_tx_begin(&tx->tx, tx->pooled.run, error) != QBR_OK) {
        destroy_tx(tx);
        return error->status;
    }
    tx->node = node;
    *out = tx;
    return QBR_OK;
}

qbr_status qbr_tx_begin_plain(qbr_tx **out, qbr_node *node, qbr_error *error)
{
    const qbr_status status = qbr_tx_begin(out, node, error);
    if (*out)
        (*out)->non_transactional = true;
    return status;
}

qbr_status qbr_tx_set_atomic_run(qbr_tx *tx, qbr_error *error)
{
    store_branch *branch = nullptr;
    if (store_branch_get_or_create(&branch, tx->node->store, tx->tx, error) != QBR_OK)
        return error->status;
    if (store_branch_get_sent_summary(branch)->count > 0)
        return qb_fail(error, QBR_USAGE,
                       "qbr_tx_set_atomic_run() must precede the first send of tx");
    store_branch_set_atomic_run(branch);
    return QBR_OK;
}

static qbr_status check_enlistable(const qbr_tx *tx, const qbr_resource *resource, qbr_error *error)
{
    if (tx->non_transactional || tx->is_foreign)
        return qb_fail(error, QBR_USAGE, "cannot enlist %s in %s", resource_get_address(resource),
                       tx->non_transactional ? "a plain transaction"
                                             : "a transaction of another transaction manager");
    return QBR_OK;
}

qbr_status qbr_tx_enlist(qbr_tx *tx, qbr_resource *resource, qbr_error *error)
{
    qbr_status status = check_enlistable(tx, resource, error);
    if (status == QBR_OK)
        status = resources_enlist(&tx->enlisted, resource, tx->node, tx->tx, error);
    /* If the caller ignores this error, the commit of the other branches must fail. */
    if (status != QBR_OK)
        tx->failure = *error;
    return status;
}

/* Releases @p tx. Returns @p status, or the actual outcome if recovery resolves a QBR_UNKNOWN. */
static qbr_status finish_tx(qbr_tx *tx, qbr_status status, qbr_error *error)
{
    qbr_node *node = tx->node;
    status = resources_delist(&tx->enlisted, status, error);
    for (size_t i = 0; i < tx->sources.count; i++) {
        tx_source *cached_source = &tx->sources.items[i];
        qb_source_close(cached_source->source);
        qb_batch_free(&cached_source->prefetched);
    }
    QB_VECTOR_FREE(&tx->sources);
    if (xa_run_is_usable(tx->pooled.run)) {
        node_release_run(node, &tx->pooled);
        free(tx);
        return status;
    }
    bool committed = false;
    qbr_error recovery_error;
    const bool is_resolved = xa_run_resolve(tx->pooled.run, &committed, &recovery_error) == QBR_OK;
    destroy_tx(tx);
    if (!is_resolved && recovery_error.cause == QBR_CAUSE_DAMAGED)
        node_warn(node, recovery_error.message);
    if (status != QBR_UNKNOWN || !(is_resolved || committed))
        return status;
    return committed ? QBR_OK
                     : qb_error_set_status(
                           error, error->cause == QBR_CAUSE_REFUSED ? QBR_FAILED : QBR_TRANSIENT);
}

/* Releases prefetched messages that were not received, and fails if @p tx is rollback-only. */
static qbr_status check_committable(qbr_tx *tx, qbr_error *error)
{
    for (size_t i = 0; i < tx->sources.count && tx->failure.status == QBR_OK; i++) {
        tx_source *cached_source = &tx->sources.items[i];
        if (cached_source->next_index < qb_batch_get_count(&cached_source->prefetched))
            (void)cached_source->source->ops->dispose_rejected(
                cached_source->session, tx->tx, &cached_source->prefetched, &tx->failure);
    }
    if (tx->failure.status == QBR_OK)
        return resources_check_active(&tx->enlisted, error);
    *error = tx->failure;
    return error->status;
}

qbr_status qbr_tx_commit(qbr_tx *tx, qbr_error *error)
{
    if (tx->is_borrowed)
        return qb_fail(
            error, QBR_USAGE,
            "cannot commit tx: the transaction is borrowed, and only its owner may commit it");
    if (check_committable(tx, error) == QBR_OK)
        return finish_tx(tx, xa_tx_commit(tx->tx, error), error);
    qbr_tx_rollback(tx);
    return error->status;
}

qbr_status tx_commit_or_rollback(qbr_tx *tx, qbr_status status, qbr_error *error)
{
    if (status == QBR_OK)
        return qbr_tx_commit(tx, error);
    qbr_tx_rollback(tx);
    return status;
}

qbr_status tx_prepare_subordinate(qbr_tx *tx, qb_span xid, const char *token, qbr_error *error)
{
    store_branch *branch = nullptr;
    if (check_committable(tx, error) != QBR_OK ||
        store_branch_get_or_create(&branch, tx->node->store, tx->tx, error) != QBR_OK) {
        qbr_tx_rollback(tx);
        return error->status;
    }
    store_branch_set_superior(branch, xid, token);
    return finish_tx(tx, xa_tx_prepare_subordinate(tx->tx, error), error);
}

void qbr_tx_rollback(qbr_tx *tx)
{
    if (!tx)
        return;
    if (tx->is_borrowed) {
        (void)qb_fail(&tx->failure, QBR_ITEM, "the application rolled the transaction back");
        return;
    }
    qbr_error unused = {0};
    xa_tx_abort(tx->tx);
    (void)finish_tx(tx, QBR_OK, &unused);
}
