#include "rabbitmq/subscription.h"

#include <stdlib.h>

#include "broker/consumer.h"
#include "core/dedup.h"
#include "rabbitmq/spool.h"

typedef struct rmq_subscription {
    broker_subscription base;
    bool can_pause;
    rmq_consumer consumer;
    rmq_spool spool;
} rmq_subscription;

static rmq_consumer *lock_consumer(broker_subscription *self)
{
    rmq_consumer *consumer = &((rmq_subscription *)self)->consumer;
    pthread_mutex_lock(&consumer->connection.mutex);
    return consumer;
}

static bool can_pause(const broker_subscription *self)
{
    return ((const rmq_subscription *)self)->can_pause;
}

static qbr_status protect_deliveries(broker_subscription *self, qbr_error *error)
{
    return rmq_spool_protect_deliveries(&((rmq_subscription *)self)->spool, error);
}

/* Whether another copy of @p item is leased to a handler. That copy is retried on failure, unless
 * its connection has closed: then @p item is its redelivery, and not a duplicate. */
static bool has_leased_duplicate(const rmq_consumer *consumer, const qb_item *item)
{
    for (const rmq_delivery *other = consumer->head;
         item->key.digest != 0 && other != consumer->first_unclaimed &&
         other->ticket != item->source_index;
         other = other->next)
        if (other->tag != 0 && qb_inbox_key_equal(other->key, item->key))
            return true;
    return false;
}

/* Acknowledges the duplicates of leased items, whose keys may be in the inbox but not yet
 * committed, and removes them from @p batch. */
static void drop_duplicates(rmq_consumer *consumer, qb_batch *batch)
{
    size_t unique_count = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (has_leased_duplicate(consumer, item))
            rmq_consumer_acknowledge(consumer, item->source_index, false);
        else
            *qb_batch_get_item(batch, unique_count++) = *item;
    }
    batch->items.count = unique_count;
}

static qbr_status fetch_deliveries(broker_subscription *self, qb_limits limits, qb_batch *batch,
                                   qbr_error *error)
{
    rmq_consumer *consumer = lock_consumer(self);
    if (can_pause(self)) {
        consumer->remaining_limit = consumer->claimed_count + limits.items;
        const size_t requested_count = consumer->stale_count + consumer->prefetch;
        if (requested_count > consumer->remaining_limit ||
            (requested_count < consumer->remaining_limit && consumer->credit == 0))
            rmq_consumer_cancel(consumer);
    }
    const qbr_status status = rmq_consumer_claim(consumer, limits, batch, error);
    if (status == QBR_OK)
        drop_duplicates(consumer, batch);
    pthread_mutex_unlock(&consumer->connection.mutex);
    return status;
}

static void acknowledge_delivery(broker_subscription *self, const qb_item *item, bool is_duplicate)
{
    rmq_consumer *consumer = lock_consumer(self);
    if (!is_duplicate && can_pause(self) && consumer->remaining_limit > 0)
        consumer->remaining_limit--;
    rmq_consumer_acknowledge(consumer, item->source_index, false);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void release_delivery(broker_subscription *self, const qb_item *item)
{
    rmq_consumer *consumer = lock_consumer(self);
    rmq_consumer_release(consumer, item->source_index);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void pause_subscription(broker_subscription *self)
{
    rmq_consumer *consumer = lock_consumer(self);
    if (can_pause(self))
        rmq_consumer_cancel(consumer);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void wait_for_deliveries(broker_subscription *self, int64_t timeout_ms,
                                bool needs_deliveries, const _Atomic bool *is_woken)
{
    rmq_consumer *consumer = lock_consumer(self);
    if (!*is_woken && needs_deliveries)
        rmq_consumer_wait(consumer, timeout_ms);
    else if (!*is_woken)
        rmq_connection_wait(&consumer->connection, timeout_ms);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void wake_subscription(broker_subscription *self)
{
    rmq_consumer *consumer = lock_consumer(self);
    qb_event_signal(&consumer->connection.change_event);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void interrupt_subscription(broker_subscription *self)
{
    rmq_connection_interrupt(&((rmq_subscription *)self)->consumer.connection);
}

static void close_subscription(broker_subscription *self)
{
    rmq_subscription *subscription = (rmq_subscription *)self;
    rmq_spool_free(&subscription->spool);
    rmq_consumer_free(&subscription->consumer);
    free(subscription);
}

qbr_status rmq_subscription_open(qb_consumer **out, const qb_target *target,
                                 const qb_consumer_options *options, qbr_error *error)
{
    static const broker_subscription_ops ops = {.protect_deliveries = protect_deliveries,
                                                .fetch = fetch_deliveries,
                                                .acknowledge = acknowledge_delivery,
                                                .release = release_delivery,
                                                .pause = pause_subscription,
                                                .wait = wait_for_deliveries,
                                                .wake = wake_subscription,
                                                .interrupt = interrupt_subscription,
                                                .close = close_subscription};
    rmq_subscription *subscription = calloc(1, sizeof *subscription);
    if (!subscription)
        return qb_fail_memory(error);
    subscription->base = (broker_subscription){&ops, subscription->spool.name};
    subscription->can_pause = options->can_pause;
    subscription->consumer.remaining_limit = UINT64_MAX;
    if (rmq_consumer_init(&subscription->consumer, &target->address, error) != QBR_OK ||
        rmq_spool_init(&subscription->spool, &subscription->consumer, target, error) != QBR_OK) {
        close_subscription(&subscription->base);
        return error->status;
    }
    subscription->consumer.max_prefetch = options->max_leased;
    return broker_consumer_open(out, &subscription->base, target, error);
}
