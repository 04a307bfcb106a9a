#include "remote/consumer.h"

#include <stdlib.h>

#include "remote/reader.h"

typedef struct peer_consumer {
    qb_consumer base;
    remote_reader reader;
} peer_consumer;

static remote_reader *get_reader(qb_consumer *self)
{
    return &((peer_consumer *)self)->reader;
}

static qbr_status lease_items(qb_consumer *self, const xa_id *run, qb_limits limits,
                              const qb_set *excluded_ids, qb_batch *batch, qbr_error *error)
{
    remote_reader *reader = get_reader(self);
    remote_lease lease;
    if (remote_reader_ensure_lease(reader, &lease, error) != QBR_OK)
        return error->status;
    return remote_reader_fetch(reader, &lease, run->run, limits, excluded_ids, batch, error);
}

static qbr_status dispose_item(qb_consumer *self, xa_tx *tx, qb_item *item,
                               const qb_disposition *disposition, qbr_error *error)
{
    return remote_reader_dispose(get_reader(self), tx, item, disposition, error);
}

static void wait_for_items(qb_consumer *self, int64_t timeout_ms, qb_event *stop)
{
    remote_reader_wait(get_reader(self), timeout_ms, stop);
}

static void interrupt_consumer(qb_consumer *self)
{
    remote_session_interrupt(get_reader(self)->session);
}

static void close_consumer(qb_consumer *self)
{
    remote_reader_free(get_reader(self));
    free(self);
}

qbr_status remote_consumer_open(qb_consumer **out, const qb_target *target,
                                const qb_consumer_options *options, qbr_error *error)
{
    static const qb_consumer_ops ops = {.lease = lease_items,
                                        .dispose = dispose_item,
                                        .wait = wait_for_items,
                                        .interrupt = interrupt_consumer,
                                        .close = close_consumer};
    peer_consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return qb_fail_memory(error);
    if (remote_reader_init(&consumer->reader, target, REMOTE_MODE_PROCESS, options->conditions,
                           nullptr, error) != QBR_OK) {
        close_consumer(&consumer->base);
        return error->status;
    }
    consumer->base = (qb_consumer){
        .ops = &ops, .retains_rejected = consumer->reader.retains_rejected, .is_remote = true};
    *out = &consumer->base;
    return QBR_OK;
}
