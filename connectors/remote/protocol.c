#include "remote/protocol.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/checksum.h"
#include "message/group.h"

enum {
    MAX_LIST_LENGTH = 100000
};

/* Some thousands of years from now. */
static const uint64_t MAX_TIMESTAMP_MS = (uint64_t)1 << 47;

/* clang-format off */
const remote_error_info REMOTE_ERRORS[REMOTE_ERROR_CODE_COUNT] = {
    [REMOTE_FAILED]       = {"failed",       500, QBR_FAILED,    QBR_CAUSE_OTHER},
    [REMOTE_UNKNOWN]      = {"unknown",      500, QBR_UNKNOWN,   QBR_CAUSE_OTHER},
    [REMOTE_BUSY]         = {"busy",         503, QBR_TRANSIENT, QBR_CAUSE_OTHER},
    [REMOTE_QUEUE_FULL]   = {"queue-full",   507, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL},
    [REMOTE_BAD_REQUEST]  = {"bad-request",  400, QBR_USAGE,     QBR_CAUSE_OTHER},
    [REMOTE_NOT_FOUND]    = {"not-found",    404, QBR_FAILED,    QBR_CAUSE_NOT_FOUND},
    [REMOTE_KEY_REUSED]   = {"key-reused",   422, QBR_FAILED,    QBR_CAUSE_EXISTS},
    [REMOTE_TOO_LARGE]    = {"too-large",    413, QBR_ITEM,      QBR_CAUSE_TOO_LARGE},
    [REMOTE_WRONG_KIND]   = {"wrong-kind",   409, QBR_ITEM,      QBR_CAUSE_OTHER},
    [REMOTE_FORBIDDEN]    = {"forbidden",    403, QBR_FAILED,    QBR_CAUSE_REFUSED},
    [REMOTE_UNAUTHORIZED] = {"unauthorized", 401, QBR_FAILED,    QBR_CAUSE_REFUSED},
    [REMOTE_UNKNOWN_ROUTE] = {"no-such-call", 404, QBR_FAILED,    QBR_CAUSE_OTHER},
    [REMOTE_WRONG_METHOD] = {"wrong-method", 405, QBR_FAILED,    QBR_CAUSE_OTHER},
    [REMOTE_WRONG_NODE]   = {"wrong-node",   409, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    [REMOTE_LEASE_ENDED]  = {"lease-ended",  410, QBR_TRANSIENT, QBR_CAUSE_OTHER},
};
/* clang-format on */

remote_checksum remote_format_checksum(qb_span body)
{
    remote_checksum checksum;
    snprintf(checksum.text, sizeof checksum.text, "xxh3=%016" PRIx64, qb_compute_checksum(body, 0));
    return checksum;
}

remote_error_code remote_get_error_code(const qbr_error *error)
{
    for (int i = 0; i < REMOTE_ERROR_CODE_COUNT; i++)
        if (REMOTE_ERRORS[i].status == error->status && REMOTE_ERRORS[i].cause == error->cause)
            return (remote_error_code)i;
    return error->status == QBR_TRANSIENT ? REMOTE_BUSY
           : error->status == QBR_UNKNOWN ? REMOTE_UNKNOWN
                                          : REMOTE_FAILED;
}

void remote_add_id(qb_buffer *out, const xa_id *id, xa_scope scope)
{
    qb_wire_add_text(out, xa_id_format(id, scope).text);
}

xa_id remote_read_id(qb_wire *in, xa_scope scope)
{
    xa_id id = {0};
    in->failed |= !xa_id_parse(&id, qb_span_from_text(qb_wire_read_text(in)), scope);
    return id;
}

void remote_read_node(qb_wire *in, char out[XA_NODE_SIZE])
{
    snprintf(out, XA_NODE_SIZE, "%s", qb_wire_read_text(in));
    in->failed |= !xa_is_node_id(qb_span_from_text(out));
}

void remote_add_queue(qb_buffer *out, const qb_queue *queue)
{
    const int64_t numbers[] = {qb_queue_is_dead_letter(queue) ? queue->id : 0,
                               queue->kind,
                               queue->max_bytes,
                               queue->max_body,
                               queue->depth,
                               queue->bytes,
                               queue->oldest_arrived_at};
    qb_wire_add_text(out, queue->name);
    qb_wire_add_text(out, queue->public_id);
    for (size_t i = 0; i < QB_COUNT(numbers); i++)
        qb_wire_add_number(out, (uint64_t)numbers[i]);
}

void remote_read_queue(qb_wire *in, qb_queue *out)
{
    qbr_error printable;
    *out = (qb_queue){0};
    qb_error_set(&printable, QBR_CAUSE_OTHER, "%s", qb_wire_read_text(in));
    snprintf(out->name, sizeof out->name, "%s", printable.message);
    qb_id id;
    if (qb_id_parse(&id, qb_wire_read_text(in)))
        qb_id_format(&id, out->public_id);
    out->id = (int64_t)qb_wire_read_bounded(in, QB_DEAD_LETTER);
    out->kind = (qb_queue_kind)qb_wire_read_bounded(in, QB_EXPRESS);
    out->max_bytes = (int64_t)qb_wire_read_number(in);
    out->max_body = (int64_t)qb_wire_read_bounded(in, QB_MAX_BODY_LIMIT);
    out->depth = (int64_t)qb_wire_read_number(in);
    out->bytes = (int64_t)qb_wire_read_number(in);
    out->oldest_arrived_at = (int64_t)qb_wire_read_bounded(in, MAX_TIMESTAMP_MS);
}

static void add_list(qb_buffer *out, const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    qb_wire_add_number(out, count);
    for (size_t i = 0; i < count; i++)
        qb_wire_add_text(out, list[i]);
}

static const char *const *read_list(qb_wire *in, qb_arena *arena)
{
    const size_t count = qb_wire_read_bounded(in, qb_min(MAX_LIST_LENGTH, in->remaining.size));
    const char **list = qb_arena_alloc_array(arena, count + 1, sizeof *list);
    in->failed |= !list;
    for (size_t i = 0; list && i < count; i++)
        list[i] = qb_wire_read_text(in);
    return list;
}

void remote_add_conditions(qb_buffer *out, const qb_conditions *conditions)
{
    add_list(out, conditions->ids);
    add_list(out, conditions->fields);
    qb_wire_add_text(out, conditions->subject);
    qb_wire_add_text(out, conditions->origin);
}

void remote_read_conditions(qb_wire *in, qb_conditions *out, qb_arena *arena)
{
    *out = (qb_conditions){.ids = read_list(in, arena)};
    out->fields = read_list(in, arena);
    out->subject = qb_wire_read_optional_text(in);
    out->origin = qb_wire_read_optional_text(in);
}

void remote_add_messages(qb_buffer *out, const pack_writer *messages)
{
    out->failed |= pack_writer_has_failed(messages);
    for (size_t i = 0; i < messages->pending_packs.count; i++) {
        const qb_pending_pack *pending_pack = &messages->pending_packs.items[i];
        qb_wire_add_number(out, pending_pack->priority);
        qb_wire_add_number(out, (uint64_t)pending_pack->attempts);
        qb_wire_add_number(out, (uint64_t)pending_pack->expires_at);
        qb_wire_add_bytes(
            out, (qb_span){messages->data.data + pending_pack->offset, pending_pack->size});
    }
}

bool remote_read_message(remote_message_reader *reader)
{
    qb_wire *in = reader->in;
    qb_message *message = &reader->packed_message;
    if (reader->pack.size == 0) {
        if (in->remaining.size == 0)
            return false;
        *message = (qb_message){.priority = (uint8_t)qb_wire_read_bounded(in, QB_MAX_PRIORITY)};
        message->attempts = (int32_t)qb_min(qb_wire_read_number(in), INT32_MAX / 2);
        message->expires_at = (int64_t)qb_min(qb_wire_read_number(in), MAX_TIMESTAMP_MS);
        reader->pack = qb_wire_read_bytes(in);
    }
    in->failed |= ++reader->count > REMOTE_MAX_ITEMS || !pack_read(&reader->pack, message) ||
                  (uint64_t)message->sent_at > MAX_TIMESTAMP_MS || message->group.size > 0;
    reader->message = *message;
    qb_message_extract_group(&reader->message);
    return !in->failed;
}
