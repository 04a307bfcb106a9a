#include "local/consumer.h"

#include <stdlib.h>

#include "local/reader.h"

typedef struct local_consumer {
    qb_consumer base;
    local_reader *reader;
} local_consumer;

static local_reader *get_reader(const qb_consumer *self)
{
    return ((const local_consumer *)self)->reader;
}

static qbr_status lease_items(qb_consumer *self, const xa_id *run, qb_limits limits,
                              const qb_set *excluded_ids, qb_batch *batch, qbr_error *error)
{
    return local_reader_lease(get_reader(self), run, limits, excluded_ids, batch, error);
}

static qbr_status dispose_item(qb_consumer *self, xa_tx *tx, qb_item *item,
                               const qb_disposition *disposition, qbr_error *error)
{
    return local_reader_dispose(get_reader(self), tx, item, disposition, error);
}

static void run_idle_tasks(qb_consumer *self)
{
    local_reader_run_idle_tasks(get_reader(self));
}

static void wait_for_items(qb_consumer *self, int64_t timeout_ms, qb_event *stop)
{
    local_reader_wait(get_reader(self), timeout_ms, stop);
}

static void interrupt_consumer(qb_consumer *self)
{
    local_reader_interrupt(get_reader(self));
}

static void close_consumer(qb_consumer *self)
{
    local_reader_close(get_reader(self));
    free(self);
}

qbr_status local_consumer_open(qb_consumer **out, const qb_target *target,
                               const qb_consumer_options *options, qbr_error *error)
{
    static const qb_consumer_ops ops = {.lease = lease_items,
                                        .dispose = dispose_item,
                                        .run_idle_tasks = run_idle_tasks,
                                        .wait = wait_for_items,
                                        .interrupt = interrupt_consumer,
                                        .close = close_consumer};
    local_consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return qb_fail_memory(error);
    if (local_reader_open(
            &consumer->reader, target->store, target->queue,
            &(local_reader_options){.conditions = options->conditions, .holds_groups = true},
            error) != QBR_OK) {
        free(consumer);
        return error->status;
    }
    consumer->base = (qb_consumer){
        .ops = &ops, .retains_rejected = local_reader_retains_rejected(consumer->reader)};
    *out = &consumer->base;
    return QBR_OK;
}
