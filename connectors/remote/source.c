#include "remote/source.h"

#include <stdlib.h>

#include "remote/branch.h"
#include "remote/whole_transactions.h"

typedef struct peer_source {
    qb_source base;
    remote_reader reader;
    remote_transaction_reader transaction_reader;
} peer_source;

static remote_reader *get_reader(qb_endpoint *endpoint)
{
    return &((peer_source *)endpoint)->reader;
}

static qbr_status connect_source(qb_endpoint *self, qbr_error *error)
{
    remote_lease lease;
    return remote_reader_ensure_lease(get_reader(self), &lease, error);
}

static qbr_status claim_batch(qb_session *session, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    peer_source *source = (peer_source *)session->endpoint;
    remote_reader *reader = &source->reader;
    remote_branch *branch = nullptr;
    remote_lease lease;
    if (remote_reader_ensure_lease(reader, &lease, error) != QBR_OK ||
        (tx && remote_branch_get_or_join(&branch, reader->session, &lease, tx, error) != QBR_OK))
        return error->status;
    if (tx && source->base.keeps_transactions)
        return remote_claim_transactions(&source->transaction_reader, reader, &lease, tx, limits,
                                         batch, error);
    return remote_reader_fetch(reader, &lease, tx ? xa_tx_get_id(tx)->run : 0, limits,
                               &reader->retained_ids, batch, error);
}

static qbr_status dispose_rejected(qb_session *session, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error)
{
    return remote_reader_dispose_batch(get_reader(session->endpoint), tx, batch, error);
}

static void on_committed(qb_session *session, const qb_batch *batch)
{
    remote_reader_retain(get_reader(session->endpoint), batch);
}

/* Requesting the next lease ends the current one. */
static void rewind_source(qb_source *self)
{
    const remote_reader *reader = get_reader(&self->endpoint);
    remote_session_drop_lease(reader->session, &(remote_lease){.id = reader->lease_id});
}

static int64_t count_items(qb_source *self)
{
    return remote_reader_count_messages(get_reader(&self->endpoint));
}

static void wait_for_items(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    remote_reader_wait(get_reader(&self->endpoint), timeout_ms, stop);
}

static qbr_status set_conditions(qb_source *self, const qb_conditions *conditions, qbr_error *error)
{
    return remote_reader_set_conditions(get_reader(&self->endpoint), conditions, error);
}

static void interrupt_source(qb_endpoint *self)
{
    remote_session_interrupt(get_reader(self)->session);
}

static void close_source(qb_endpoint *self)
{
    qb_batch_free(&((peer_source *)self)->transaction_reader.remainder);
    remote_reader_free(get_reader(self));
    free(self);
}

static remote_access_mode get_access_mode(const qb_source_options *options)
{
    if (options->is_read_only)
        return REMOTE_MODE_PEEK;
    return options->order == QB_ANY_ORDER ? REMOTE_MODE_TAKE : REMOTE_MODE_TAKE_IN_ORDER;
}

qbr_status remote_source_open(qb_source **out, const qb_target *target,
                              const qb_source_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {
        .connect = connect_source, .interrupt = interrupt_source, .close = close_source};
    static const qb_source_ops ops = {.claim = claim_batch,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_items,
                                      .wait = wait_for_items,
                                      .set_conditions = set_conditions};
    peer_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    if (remote_reader_init(&source->reader, target, get_access_mode(options), options->conditions,
                           options->destination, error) != QBR_OK) {
        close_source(&source->base.endpoint);
        return error->status;
    }
    /* The peer cannot distinguish this job's previous batch from another job's, so an ordered job
     * runs one batch at a time. */
    const unsigned max_sessions = options->order == QB_ANY_ORDER ? QB_MAX_WORKERS : 1;
    source->base = (qb_source){.endpoint = {.ops = &endpoint_ops, .max_sessions = max_sessions},
                               .ops = &ops,
                               .order = options->order,
                               .exclusive_lock_id = options->exclusive_lock_id,
                               .retains_rejected = source->reader.retains_rejected,
                               .keeps_transactions = options->keeps_transactions};
    *out = &source->base;
    return QBR_OK;
}
