/* Stores the policy's suspect while a webhook has accepted nothing from this processor. Otherwise
 * each restart could cost a dead letter, and would restart the wait for the next one. */
#include "process/pool.h"

#include <stdio.h>

#include "base/wire.h"
#include "store/queue/checkpoint.h"

enum {
    STREAM_NAME_SIZE = 32
};

static void format_stream_name(const qbr_processor *pool, char out[STREAM_NAME_SIZE])
{
    snprintf(out, STREAM_NAME_SIZE, "webhook %016llx",
             (unsigned long long)pool->webhook.queue_hash);
}

/* A damaged part has no data, and gives no suspect. */
static void on_part(void *context, [[maybe_unused]] const char *name, qb_span data)
{
    webhook_suspect *suspect = context;
    qb_wire wire = {data, false};
    qb_wire_read_exact(&wire, &suspect->key, sizeof suspect->key);
    suspect->timeout_count = (int64_t)qb_wire_read_number(&wire);
    const int64_t remaining_ms = (int64_t)qb_wire_read_number(&wire) - qb_realtime_ms();
    suspect->deadline_us = qb_monotonic_us() + (remaining_ms > 0 ? 1000 * remaining_ms : 0);
    if (!qb_wire_is_complete(&wire))
        *suspect = (webhook_suspect){0};
}

static qbr_status read_suspect(const qbr_processor *pool, webhook_suspect *out, int64_t *version,
                               qbr_error *error)
{
    char stream[STREAM_NAME_SIZE];
    format_stream_name(pool, stream);
    return store_checkpoint_read(pool->node->store, stream, version, on_part, out, error);
}

qbr_status pool_load_suspect(qbr_processor *pool, qbr_error *error)
{
    pool->webhook.queue_hash = qb_span_hash(qb_span_from_text(pool->options.queue), 0);
    const qbr_status status =
        read_suspect(pool, &pool->webhook.stored_suspect, &(int64_t){0}, error);
    pool->webhook.policy.suspect = pool->webhook.stored_suspect;
    return status;
}

static qbr_status write_suspect(const qbr_processor *pool, const webhook_suspect *suspect,
                                qbr_error *error)
{
    char stream[STREAM_NAME_SIZE];
    format_stream_name(pool, stream);
    if (suspect->deadline_us == 0)
        return store_checkpoint_delete(pool->node->store, stream, error);
    store_checkpoint checkpoint = {.stream = stream};
    if (read_suspect(pool, &(webhook_suspect){0}, &checkpoint.previous_version, error) != QBR_OK)
        return error->status;
    qb_buffer data = {0};
    qb_wire_add_bytes(&data, (qb_span){(const char *)&suspect->key, sizeof suspect->key});
    qb_wire_add_number(&data, (uint64_t)suspect->timeout_count);
    qb_wire_add_number(
        &data, (uint64_t)(qb_realtime_ms() + (suspect->deadline_us - qb_monotonic_us()) / 1000));
    store_checkpoint_set_only_part(&checkpoint, &data);
    const qbr_status status = store_checkpoint_commit(pool->node->store, &checkpoint, error);
    qb_buffer_free(&checkpoint.parts);
    return status;
}

bool pool_save_suspect(qbr_processor *pool)
{
    const webhook_policy *policy = &pool->webhook.policy;
    const webhook_suspect suspect =
        policy->last_accepted_us == 0 ? policy->suspect : (webhook_suspect){0};
    webhook_suspect *stored = &pool->webhook.stored_suspect;
    qbr_error ignored; /* The next request repeats the write. */
    if (suspect.key == stored->key && suspect.deadline_us == stored->deadline_us)
        return true;
    if (write_suspect(pool, &suspect, &ignored) != QBR_OK)
        return false;
    *stored = suspect;
    return true;
}
