#include "endpoints.h"

#include "locks.h"
#include "oracle.h"

typedef struct sim_worker {
    qb_session base;
    sim_session *connection; /* At a database. */
    item_set reserved;
} sim_worker;

static sim_endpoint *get_endpoint(const qb_session *session)
{
    return (sim_endpoint *)session->endpoint;
}

static store_participant *get_participant(const qb_session *session)
{
    return &get_endpoint(session)->participants[session->index];
}

static item_set get_item_bit(const qb_item *item)
{
    return 1U << item->identity;
}

static item_set get_accepted_items(const qb_batch *batch, size_t from, size_t to)
{
    item_set items = 0;
    for (size_t i = from; i < to; i++)
        items |=
            qb_batch_get_item(batch, i)->rejection ? 0 : get_item_bit(qb_batch_get_item(batch, i));
    return items;
}

static item_set get_rejected_items(const qb_batch *batch)
{
    item_set items = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        items |=
            qb_batch_get_item(batch, i)->rejection ? get_item_bit(qb_batch_get_item(batch, i)) : 0;
    return items;
}

static void disconnect_worker(qb_session *session)
{
    sim_worker *worker = (sim_worker *)session;
    if (worker->connection)
        worker->connection->base.ops->close(&worker->connection->base);
    worker->connection = nullptr;
}

static qbr_status connect_worker(qb_session *session, qbr_error *error)
{
    const sim_endpoint *endpoint = get_endpoint(session);
    sim_worker *worker = (sim_worker *)session;
    const sim_session *old = worker->connection;
    if (old && old->is_alive && !old->is_broken && old->base.locator.role == endpoint->role)
        return QBR_OK;
    disconnect_worker(session);
    return session_open(&worker->connection, endpoint->resource, endpoint->role, error);
}

/* Falls back to the last resource role, as "--commit auto" does, if the other endpoint is the
 * store. */
static bool adapt_role(qb_endpoint *self, qbr_error *error)
{
    sim_endpoint *endpoint = (sim_endpoint *)self;
    if (error->cause != QBR_CAUSE_CANNOT_PREPARE || endpoint->role != XA_PREPARES ||
        (model.scenario.source != STORE && model.scenario.sink != STORE))
        return false;
    endpoint->role = XA_LAST_RESOURCE;
    return true;
}

static xa_resource *get_resource(qb_endpoint *self)
{
    return self->sessions ? (xa_resource *)((sim_worker *)self->sessions)->connection : nullptr;
}

/* The job's stack holds the endpoint. */
static void close_endpoint(qb_endpoint *self)
{
    (void)self;
}

static sim_branch *get_branch(const qb_session *session)
{
    return get_endpoint(session)->resource == STORE
               ? &get_participant(session)->work
               : &((const sim_worker *)session)->connection->work;
}

/* Joins @p tx and, at a database, simulates a statement called @p name. */
static qbr_status join_and_execute(const qb_session *session, xa_tx *tx, const char *name,
                                   qbr_error *error)
{
    if (get_endpoint(session)->resource == STORE)
        return xa_tx_join(tx, &get_participant(session)->base, error);
    sim_session *connection = ((const sim_worker *)session)->connection;
    if (xa_tx_join(tx, &connection->base, error) != QBR_OK ||
        session_send_request(connection, REQUEST_NONE, name, error) != QBR_OK)
        return error->status;
    return should_inject_fault(FAULT_STATEMENT_ERROR) ? qb_fail(error, QBR_TRANSIENT, "deadlock")
                                                      : QBR_OK;
}

/* Each claim continues after the previous claim, regardless of its outcome, until the source is
 * rewound. */
static qbr_status select_items(sim_endpoint *endpoint, size_t max_count, qb_batch *batch,
                               qbr_error *error)
{
    const resource_contents *contents = endpoint->resource == STORE
                                            ? &model.store.live.contents
                                            : &model.databases[endpoint->resource].contents;
    const item_set locked = endpoint->resource == STORE
                                ? contents_get_locked_items(contents)
                                : database_get_locked_items(endpoint->resource);
    item_set remaining = contents->source & ~endpoint->claimed & ~endpoint->retained;
    if (endpoint->source.order == QB_ANY_ORDER)
        remaining &= ~locked;
    for (; remaining && qb_batch_get_count(batch) < max_count; remaining &= remaining - 1) {
        const int next = __builtin_ctz(remaining);
        if (locked >> next & 1)
            return qb_batch_get_count(batch) > 0 ? QBR_OK : qb_fail(error, QBR_TRANSIENT, "locked");
        qb_item *item = QB_VECTOR_PUSH(&batch->items);
        if (!item)
            return qb_fail_memory(error);
        item->identity = (uint64_t)next;
        endpoint->claimed |= get_item_bit(item);
    }
    batch->source_state =
        remaining || qb_batch_get_count(batch) == max_count ? QB_MORE : QB_DRAINED;
    return QBR_OK;
}

static qbr_status claim_items(qb_session *session, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    sim_endpoint *endpoint = get_endpoint(session);
    store_participant *participant = get_participant(session);
    sim_check(endpoint->has_recovered, "invariant 7: a job claims before it has run recovery");
    if (!tx)
        return select_items(endpoint, limits.items, batch, error);
    if (join_and_execute(session, tx, "database: claim", error) != QBR_OK ||
        (endpoint->resource == STORE &&
         store_participant_begin_claim(participant, error) != QBR_OK) ||
        select_items(endpoint, limits.items, batch, error) != QBR_OK)
        return error->status;
    const item_set items = get_accepted_items(batch, 0, qb_batch_get_count(batch));
    if (endpoint->resource != STORE)
        get_branch(session)->locked |= items;
    else if (items)
        store_participant_lock_items(participant, items);
    if (endpoint->resource != STORE && items && limits.prefetch_count > 0 &&
        batch->source_state == QB_MORE && sim_random_one_in(2)) {
        ((sim_worker *)session)->reserved = items;
        qb_batch_clear(batch);
        batch->deferred_count = limits.items;
    }
    return QBR_OK;
}

static qbr_status read_deferred(qb_session *session, qb_batch *batch, qbr_error *error)
{
    if (session_send_request(((sim_worker *)session)->connection, REQUEST_NONE, "database: fill",
                             error) != QBR_OK)
        return error->status;
    for (item_set remaining = ((sim_worker *)session)->reserved; remaining;
         remaining &= remaining - 1) {
        qb_item *item = QB_VECTOR_PUSH(&batch->items);
        if (!item)
            return qb_fail_memory(error);
        item->identity = (uint64_t)__builtin_ctz(remaining);
    }
    return sim_random_one_in(8) ? qb_fail(error, QBR_FAILED, "the reserved rows have changed")
                                : QBR_OK;
}

/* Like a real database, sometimes reports the index of the failed item, which may be wrong. */
static qbr_status fail_item(qb_range *range, qbr_error *error)
{
    if (sim_random_one_in(2))
        range->failed_index_hint =
            range->from + sim_random_below((uint32_t)(range->to - range->from));
    return qb_fail(error, QBR_ITEM, "a constraint is violated");
}

static qbr_status remove_rows(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                              qbr_error *error)
{
    const item_set items = get_accepted_items(batch, range->from, range->to);
    if (join_and_execute(session, tx, "database: delete", error) != QBR_OK)
        return error->status;
    if (items & model.scenario.fails_remove)
        return fail_item(range, error);
    sim_branch *work = get_branch(session);
    oracle_record_intent(work->tx, work->removed |= items);
    return QBR_OK;
}

static qbr_status dispose_rejected(qb_session *session, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error)
{
    sim_branch *work = get_branch(session);
    (void)tx, (void)error;
    if (!get_endpoint(session)->source.retains_rejected) {
        work->removed = work->locked;
        work->dead_lettered |= get_rejected_items(batch);
    }
    oracle_record_intent(work->tx, work->removed);
    return QBR_OK;
}

static void on_committed(qb_session *session, const qb_batch *batch)
{
    if (get_endpoint(session)->source.retains_rejected)
        get_endpoint(session)->retained |= get_rejected_items(batch);
}

static void rewind_source(qb_source *self)
{
    ((sim_endpoint *)self)->claimed = 0;
}

static int64_t count_items(qb_source *self)
{
    (void)self;
    return -1;
}

static void wait_for_items(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    sim_check(((sim_endpoint *)self)->has_polled_recovery,
              "invariant 7: an idle job never runs recovery");
    ((sim_endpoint *)self)->has_polled_recovery = false;
    qb_sleep(timeout_ms < 0 ? 1000 : timeout_ms, stop);
}

static qbr_status stage_batch(qb_session *session, qb_batch *batch, qbr_error *error)
{
    (void)session;
    sim_yield();
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        if (get_item_bit(qb_batch_get_item(batch, i)) & model.scenario.fails_stage) {
            (void)qb_fail(error, QBR_ITEM, "not a row");
            qb_batch_reject(batch, qb_batch_get_item(batch, i), error);
        }
    }
    return QBR_OK;
}

/* A table's rows are in insertion order. The store assigns positions when writing the branch. */
static qbr_status put_items(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    const item_set items = get_accepted_items(batch, range->from, range->to);
    if (join_and_execute(session, tx, "database: insert", error) != QBR_OK)
        return error->status;
    if (items & model.scenario.fails_put)
        return fail_item(range, error);
    sim_branch *work = get_branch(session);
    sim_check(!(work->inserted & items), "items %#x are put twice", work->inserted & items);
    sim_check(model.scenario.order == QB_ANY_ORDER || model.items_were_restored || !items ||
                  work->inserted < (items & -items),
              "items %#x are put after later ones", items);
    work->inserted |= items;
    work->position = ++model.last_position;
    return QBR_OK;
}

static qb_endpoint make_endpoint(sim_resource_id resource)
{
    static const unsigned session_counts[] = {1, 2, 3, 3, 4, 4, QB_MAX_WORKERS, QB_MAX_WORKERS};
    static const qb_endpoint_ops queue = {.close = close_endpoint};
    static const qb_endpoint_ops table = {.session_size = sizeof(sim_worker),
                                          .connect_session = connect_worker,
                                          .clear_session = disconnect_worker,
                                          .handle_error = adapt_role,
                                          .get_resource = get_resource,
                                          .close = close_endpoint};
    return (qb_endpoint){.ops = resource == STORE ? &queue : &table,
                         .max_sessions = session_counts[sim_random_below(QB_COUNT(session_counts))],
                         .is_database = resource != STORE};
}

void source_init(sim_endpoint *endpoint, store_participant *participants)
{
    static const qb_source_ops ops = {.claim = claim_items,
                                      .read_deferred = read_deferred,
                                      .remove = remove_rows,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_items,
                                      .wait = wait_for_items};
    const sim_resource_id resource = model.scenario.source;
    const qb_order order = (qb_order)model.scenario.order;
    *endpoint =
        (sim_endpoint){.source = {.endpoint = make_endpoint(resource),
                                  .ops = &ops,
                                  .order = order,
                                  .exclusive_lock_id = order == QB_ANY_ORDER ? 0 : EXCLUSIVE_LOCK,
                                  .retains_rejected = resource != STORE,
                                  .removes_before_put = resource != STORE},
                       .resource = resource,
                       .role = model.scenario.roles[resource],
                       .participants = participants};
}

void sink_init(sim_endpoint *endpoint, store_participant *participants)
{
    static const qb_sink_ops ops = {.stage = stage_batch, .put = put_items};
    const sim_resource_id resource = model.scenario.sink;
    *endpoint = (sim_endpoint){.sink = {.endpoint = make_endpoint(resource), .ops = &ops},
                               .resource = resource,
                               .role = model.scenario.roles[resource],
                               .participants = participants};
    endpoint->sink.endpoint.max_sessions = QB_MAX_WORKERS;
    endpoint->sink.serial_puts = resource != STORE && sim_random_one_in(8);
}
