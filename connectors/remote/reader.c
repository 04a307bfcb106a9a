#include "remote/reader.h"

#include <strings.h>

#include "remote/branch.h"

enum {
    OFFLINE_BACKOFF_MS = 500
};

/* Shared by the items of one claim. An item's ticket is its index in the claim. */
typedef struct claim_receipt {
    remote_lease lease;
    uint64_t claim;
} claim_receipt;

qbr_status remote_reader_ensure_lease(remote_reader *reader, remote_lease *lease, qbr_error *error)
{
    if (remote_session_acquire_lease(reader->session, lease, error) != QBR_OK)
        return error->status;
    if (qb_id_equal(&reader->lease_id, &lease->id))
        return QBR_OK;
    const qb_queue queue = remote_session_get_queue(reader->session);
    if (reader->checks_kind &&
        qb_queue_check_kind(&reader->destination, queue.kind == QB_TRANSACTIONAL, error) != QBR_OK)
        return error->status;
    reader->lease_id = lease->id;
    reader->claim_count = reader->excluded_count = 0;
    reader->has_sent_conditions = false;
    return QBR_OK;
}

/* The peer caches the conditions and @p excluded_ids, so they are sent only when they change. */
static void add_claim_options(remote_reader *reader, qb_buffer *body, qb_limits limits,
                              const qb_set *excluded_ids)
{
    const bool exclusions_changed = excluded_ids->count != reader->excluded_count;
    qb_wire_add_number(body, qb_min(limits.items, REMOTE_MAX_ITEMS));
    qb_wire_add_number(body, qb_min(limits.bytes, REMOTE_MAX_BYTES));
    qb_wire_add_number(body, (reader->has_sent_conditions ? 0U : REMOTE_HAS_CONDITIONS) |
                                 (exclusions_changed ? REMOTE_HAS_EXCLUDED_IDS : 0U));
    if (!reader->has_sent_conditions)
        qb_buffer_add_span(body, qb_buffer_get_span(&reader->conditions));
    for (size_t i = 0; exclusions_changed && i < excluded_ids->capacity; i++)
        if (excluded_ids->slots[i] != 0)
            qb_wire_add_number(body, excluded_ids->slots[i] & INT64_MAX);
    reader->has_sent_conditions = true;
    reader->excluded_count = excluded_ids->count;
}

static void read_claim(qb_wire *in, const claim_receipt *receipt, size_t max_items, qb_batch *batch)
{
    claim_receipt *receipt_copy = qb_arena_alloc_array(&batch->arena, 1, sizeof *receipt_copy);
    remote_message_reader messages = {.in = in};
    batch->source_state = (qb_source_state)qb_wire_read_bounded(in, QB_DRAINED);
    batch->isolated = qb_wire_read_number(in);
    for (qb_item *item; receipt_copy && remote_read_message(&messages) &&
                        (item = qb_batch_add(batch, &messages.message)) != nullptr;) {
        item->source_index = messages.count - 1;
        item->receipt = receipt_copy;
    }
    in->failed |= messages.count > max_items;
    if (receipt_copy)
        *receipt_copy = *receipt;
}

qbr_status remote_reader_fetch(remote_reader *reader, const remote_lease *lease, uint64_t run,
                               qb_limits limits, const qb_set *excluded_ids, qb_batch *batch,
                               qbr_error *error)
{
    remote_request request = remote_create_lease_request(lease, "claim");
    qb_wire_add_number(&request.body, ++reader->claim_count);
    qb_wire_add_number(&request.body, run);
    pthread_mutex_lock(&reader->mutex);
    add_claim_options(reader, &request.body, limits, excluded_ids);
    pthread_mutex_unlock(&reader->mutex);
    request.cancel_event = REMOTE_CANCEL_ON_STOP;
    qbr_status status = remote_connection_send(reader->session->connection, &request, error);
    if (status == QBR_OK)
        read_claim(&request.reply_reader, &(claim_receipt){*lease, reader->claim_count},
                   limits.items, batch);
    status = remote_request_finish(
        &request, qb_batch_has_failed(batch) ? qb_fail_memory(error) : status, error);
    if (status != QBR_OK) {
        qb_batch_clear(batch);
        remote_session_drop_lease(reader->session, lease);
    }
    return status;
}

void remote_reader_copy_item(qb_batch *batch, const qb_item *item)
{
    claim_receipt *receipt = qb_arena_alloc_array(&batch->arena, 1, sizeof *receipt);
    qb_item *copy = receipt ? qb_batch_add(batch, &item->message) : nullptr;
    if (!copy)
        return;
    *receipt = *(const claim_receipt *)item->receipt;
    copy->source_index = item->source_index;
    copy->receipt = receipt;
}

qbr_status remote_reader_dispose_batch(const remote_reader *reader, xa_tx *tx,
                                       const qb_batch *batch, qbr_error *error)
{
    const claim_receipt *first_receipt = qb_batch_get_item(batch, 0)->receipt;
    remote_branch *branch = nullptr;
    if (remote_branch_get_or_join(&branch, reader->session, &first_receipt->lease, tx, error) !=
        QBR_OK)
        return error->status;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        const claim_receipt *receipt = item->receipt;
        const qb_disposition disposition = qb_get_batch_disposition(item, reader->retains_rejected);
        remote_branch_add_disposition(branch, receipt->claim, item->source_index, &disposition,
                                      nullptr);
    }
    return QBR_OK;
}

qbr_status remote_reader_dispose(const remote_reader *reader, xa_tx *tx, qb_item *item,
                                 const qb_disposition *disposition, qbr_error *error)
{
    const claim_receipt *receipt = item->receipt;
    remote_branch *branch = nullptr;
    if (remote_branch_get_or_join(&branch, reader->session, &receipt->lease, tx, error) != QBR_OK) {
        /* The other items of this transaction must not stay under a lease that is renewed. */
        remote_session_drop_lease(reader->session, &receipt->lease);
        return error->status;
    }
    remote_branch_add_disposition(branch, receipt->claim, item->source_index, disposition,
                                  &item->lease_ended);
    return QBR_OK;
}

void remote_reader_retain(remote_reader *reader, const qb_batch *batch)
{
    pthread_mutex_lock(&reader->mutex);
    for (size_t i = 0; reader->retains_rejected && i < qb_batch_get_count(batch); i++)
        if (qb_batch_get_item(batch, i)->rejection)
            /* On failure the item is retried. */
            (void)qb_set_add(&reader->retained_ids, qb_batch_get_item(batch, i)->identity);
    pthread_mutex_unlock(&reader->mutex);
}

bool remote_reader_has_conditions(const remote_reader *reader)
{
    qb_buffer empty_conditions = {0};
    remote_add_conditions(&empty_conditions, &(qb_conditions){0});
    const bool has_conditions = reader->conditions.size != empty_conditions.size;
    qb_buffer_free(&empty_conditions);
    return has_conditions;
}

int64_t remote_reader_count_messages(const remote_reader *reader)
{
    return remote_reader_has_conditions(reader) ? -1
                                                : remote_session_get_queue(reader->session).depth;
}

void remote_reader_wait(const remote_reader *reader, int64_t timeout_ms, qb_event *stop)
{
    const remote_lease lease = remote_session_get_last_lease(reader->session);
    const int64_t wait_ms =
        timeout_ms < 0 || timeout_ms > REMOTE_MAX_WAIT_MS ? REMOTE_MAX_WAIT_MS : timeout_ms;
    qbr_error ignored; /* The next claim reports the same error. */
    remote_request request = remote_create_lease_request(&lease, "wait");
    qb_wire_add_number(&request.body, (uint64_t)wait_ms);
    request.timeout_ms = wait_ms + REMOTE_SHORT_TIMEOUT_MS;
    request.cancel_event = REMOTE_CANCEL_ON_STOP;
    if (!lease.is_valid ||
        remote_connection_send(reader->session->connection, &request, &ignored) != QBR_OK) {
        remote_session_drop_lease(reader->session, &lease);
        qb_sleep(wait_ms < OFFLINE_BACKOFF_MS ? wait_ms : OFFLINE_BACKOFF_MS, stop);
    }
    (void)remote_request_finish(&request, QBR_OK, &ignored);
}

void remote_reader_free(remote_reader *reader)
{
    remote_session_close(reader->session);
    qb_buffer_free(&reader->conditions);
    qb_set_free(&reader->retained_ids);
    pthread_mutex_destroy(&reader->mutex);
}

qbr_status remote_reader_set_conditions(remote_reader *reader, const qb_conditions *conditions,
                                        qbr_error *error)
{
    qb_selector *selector = nullptr;
    if (conditions->is_delayed)
        return qb_fail(error, QBR_USAGE, "--delayed needs a queue of this node, not of a peer");
    if (qb_selector_open(&selector, conditions, error) != QBR_OK)
        return error->status;
    qb_selector_free(selector);
    reader->conditions.size = 0;
    remote_add_conditions(&reader->conditions, conditions);
    reader->has_sent_conditions = false;
    return reader->conditions.failed ? qb_fail_memory(error) : QBR_OK;
}

static bool is_dead_letter_queue(const char *address)
{
    const char *slash = strchr(address, '/');
    return slash && (strcasecmp(slash, "/" QB_DEAD_XACT_NAME) == 0 ||
                     strcasecmp(slash, "/" QB_DEAD_LETTER_NAME) == 0);
}

qbr_status remote_reader_init(remote_reader *reader, const qb_target *target,
                              remote_access_mode access_mode, const qb_conditions *conditions,
                              const qb_queue *destination, qbr_error *error)
{
    reader->retains_rejected = is_dead_letter_queue(target->address.name);
    reader->checks_kind = destination != nullptr;
    if (destination)
        reader->destination = *destination;
    pthread_mutex_init(&reader->mutex, nullptr);
    if (remote_session_open(&reader->session, target, access_mode, error) != QBR_OK)
        return error->status;
    return remote_reader_set_conditions(reader, conditions, error);
}
