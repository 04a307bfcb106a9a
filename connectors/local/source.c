#include "local/source.h"

#include <stdlib.h>

#include "local/reader.h"

typedef struct local_source {
    qb_source base;
    local_reader *reader;
} local_source;

typedef struct source_session {
    qb_session base;
    local_claim_end claim_end; /* Of the session's batch. */
} source_session;

static local_reader *get_reader(const qb_endpoint *endpoint)
{
    return ((const local_source *)endpoint)->reader;
}

static qbr_status claim_batch(qb_session *session, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    local_reader *reader = get_reader(session->endpoint);
    const qbr_status status = local_reader_claim(reader, tx, limits, batch, error);
    ((source_session *)session)->claim_end = local_reader_get_claim_end(reader);
    return status;
}

static qbr_status dispose_rejected(qb_session *session, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error)
{
    return local_reader_dispose_rejected(get_reader(session->endpoint), tx, batch, error);
}

static void on_committed(qb_session *session, const qb_batch *batch)
{
    local_reader_on_committed(get_reader(session->endpoint), batch,
                              ((source_session *)session)->claim_end);
}

static void rewind_source(qb_source *self)
{
    local_reader_rewind(get_reader(&self->endpoint));
}

static int64_t count_items(qb_source *self)
{
    return local_reader_count_messages(get_reader(&self->endpoint));
}

static void wait_for_items(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    if (local_reader_has_found_run(get_reader(&self->endpoint)))
        qb_event_signal(stop);
    else
        local_reader_wait(get_reader(&self->endpoint), timeout_ms, stop);
}

static qbr_status set_conditions(qb_source *self, const qb_conditions *conditions, qbr_error *error)
{
    return local_reader_set_conditions(get_reader(&self->endpoint), conditions, error);
}

static void run_idle_tasks(qb_source *self)
{
    local_reader_run_idle_tasks(get_reader(&self->endpoint));
}

static void interrupt_source(qb_endpoint *self)
{
    local_reader_interrupt(get_reader(self));
}

static void close_source(qb_endpoint *self)
{
    local_reader_close(get_reader(self));
    free(self);
}

static qbr_status open_source(qb_source **out, qb_store *store, const qb_queue *queue,
                              const qb_source_options *options, bool stops_at_run, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(source_session),
                                                 .interrupt = interrupt_source,
                                                 .close = close_source};
    static const qb_source_ops ops = {.claim = claim_batch,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_items,
                                      .wait = wait_for_items,
                                      .set_conditions = set_conditions,
                                      .run_idle_tasks = run_idle_tasks};
    const local_reader_options reader_options = {.conditions = options->conditions,
                                                 .order = options->order,
                                                 .is_atomic = options->is_atomic,
                                                 .keeps_transactions = options->keeps_transactions,
                                                 .holds_groups = options->holds_groups,
                                                 .is_read_only = options->is_read_only,
                                                 .stops_at_run = stops_at_run,
                                                 .exit = options->exit};
    local_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    if (local_reader_open(&source->reader, store, queue, &reader_options, error) != QBR_OK) {
        free(source);
        return error->status;
    }
    source->base = (qb_source){.endpoint = {.ops = &endpoint_ops, .max_sessions = QB_MAX_WORKERS},
                               .ops = &ops,
                               .order = options->order,
                               .exclusive_lock_id = options->exclusive_lock_id,
                               .retains_rejected = local_reader_retains_rejected(source->reader),
                               .keeps_transactions = options->keeps_transactions,
                               .compacts_store = true};
    *out = &source->base;
    return QBR_OK;
}

qbr_status local_source_open(qb_source **out, const qb_target *target,
                             const qb_source_options *options, qbr_error *error)
{
    return open_source(out, target->store, target->queue, options, false, error);
}

qbr_status local_source_open_outgoing(qb_source **out, qb_store *store, const qb_queue *queue,
                                      const qb_exit *exit, qbr_error *error)
{
    return open_source(out, store, queue, &(qb_source_options){.order = QB_IN_ORDER, .exit = exit},
                       true, error);
}
