#include "message/pack.h"

#include "base/wire.h"
#include "message/group.h"

/* The flags in a message's first byte. Bits 0 to 3 indicate which labels follow. */
enum {
    HAS_SENT_AT = 1 << PACK_LABEL_COUNT,
    DISPOSABLE = HAS_SENT_AT << 1,
    TARGET_QUEUE_KIND_SHIFT = PACK_LABEL_COUNT + 2,
    HAS_GROUP = 3, /* In place of the kind, which then follows the id, with the group. */
    HEADERS_LABEL = PACK_LABEL_COUNT - 1
};

static bool can_append_message(const qb_pending_pack *pack, int64_t queue,
                               const qb_message *message)
{
    return pack->count < PACK_MAX_MESSAGES &&
           pack->size + qb_message_get_size(message) <= PACK_FULL_BYTES && pack->queue == queue &&
           pack->priority == message->priority && pack->attempts == message->attempts &&
           pack->due_at == message->due_at && pack->expires_at == message->expires_at;
}

static qb_pending_pack *get_or_create_pack(pack_writer *writer, int64_t queue,
                                           const qb_message *message)
{
    const size_t count = writer->pending_packs.count;
    qb_pending_pack *pack = count ? &writer->pending_packs.items[count - 1] : nullptr;
    if (count && can_append_message(pack, queue, message))
        return pack;
    if (!(pack = QB_VECTOR_PUSH(&writer->pending_packs)))
        return nullptr;
    *pack = (qb_pending_pack){.queue = queue,
                              .due_at = message->due_at,
                              .expires_at = message->expires_at,
                              .attempts = message->attempts,
                              .priority = message->priority,
                              .offset = writer->data.size,
                              .first_share = writer->shares.count};
    writer->sent_at = 0;
    memset(writer->labels, 0, sizeof writer->labels);
    return pack;
}

/* Unless @p group is empty, its header precedes @p label. */
static void add_label(pack_writer *writer, unsigned index, qb_span group, qb_span label)
{
    qb_buffer *out = &writer->data;
    const size_t size = label.size + (group.size > 0 ? sizeof QB_GROUP_HEADER + group.size + 1 : 0);
    qb_wire_add_number(out, size);
    const size_t offset = out->size;
    if (group.size > 0)
        qb_headers_add(out, qb_span_from_text(QB_GROUP_HEADER), group);
    qb_buffer_add_span(out, label);
    writer->labels[index].offset = offset;
    writer->labels[index].size = size;
}

void pack_writer_add(pack_writer *writer, int64_t queue, const qb_message *message)
{
    const qb_span labels[PACK_LABEL_COUNT] = {message->subject, message->content_type,
                                              message->correlation_id, message->headers};
    qb_buffer *out = &writer->data;
    qb_pending_pack *pack = get_or_create_pack(writer, queue, message);
    if (!pack || !qb_buffer_reserve(out, qb_message_get_size(message)) || out->failed)
        return;

    const bool has_group_header = message->group.size > 0 && writer->is_for_peer;
    const bool has_group = message->group.size > 0 && !writer->is_for_peer;
    unsigned flags =
        (message->sent_at != writer->sent_at ? HAS_SENT_AT : 0U) |
        (message->is_disposable ? DISPOSABLE : 0U) | (has_group_header ? 1U << HEADERS_LABEL : 0U) |
        (has_group ? HAS_GROUP : (unsigned)message->target_queue_kind) << TARGET_QUEUE_KIND_SHIFT;
    for (unsigned i = 0; i < PACK_LABEL_COUNT; i++)
        if (!qb_span_equal(labels[i],
                           (qb_span){out->data + writer->labels[i].offset, writer->labels[i].size}))
            flags |= 1U << i;
    qb_buffer_add_char(out, (char)flags);
    qb_buffer_add(out, &message->id, sizeof message->id);
    if (has_group) {
        qb_wire_add_number(out, message->target_queue_kind);
        qb_wire_add_bytes(out, message->group);
        pack->has_groups = true;
    }
    if (flags & HAS_SENT_AT)
        qb_wire_add_number(out, (uint64_t)(writer->sent_at = message->sent_at));
    for (unsigned i = 0; i < PACK_LABEL_COUNT; i++)
        if (flags & 1U << i)
            add_label(writer, i,
                      i == HEADERS_LABEL && has_group_header ? message->group : (qb_span){0},
                      labels[i]);
    qb_wire_add_number(out, message->body.size);
    qb_buffer_add_span(out, message->body);
    pack->count++;
    pack->bytes += qb_message_get_size(message);
    pack->size = out->size - pack->offset;
}

void pack_writer_share(pack_writer *writer, int64_t subscriber, const qb_message *message)
{
    if (pack_writer_has_failed(writer))
        return;
    qb_pending_pack *pack = &writer->pending_packs.items[writer->pending_packs.count - 1];
    size_t index = pack->first_share;
    while (index < writer->shares.count && writer->shares.items[index].queue != subscriber)
        index++;
    if (index == writer->shares.count && !QB_VECTOR_PUSH(&writer->shares))
        return;
    pack->share_count = writer->shares.count - pack->first_share;
    qb_pack_share *share = &writer->shares.items[index];
    share->queue = subscriber;
    share->mask |= (int64_t)1 << (pack->count - 1);
    share->bytes += qb_message_get_size(message);
}

bool pack_writer_has_failed(const pack_writer *writer)
{
    return writer->data.failed || writer->pending_packs.failed || writer->shares.failed;
}

void pack_writer_clear(pack_writer *writer)
{
    qb_buffer_clear(&writer->data);
    QB_VECTOR_CLEAR(&writer->pending_packs);
    QB_VECTOR_CLEAR(&writer->shares);
}

void pack_writer_free(pack_writer *writer)
{
    qb_buffer_free(&writer->data);
    QB_VECTOR_FREE(&writer->pending_packs);
    QB_VECTOR_FREE(&writer->shares);
}

bool pack_read(qb_span *remaining, qb_message *message)
{
    qb_span *const labels[PACK_LABEL_COUNT] = {&message->subject, &message->content_type,
                                               &message->correlation_id, &message->headers};
    if (remaining->size <= sizeof message->id)
        return false;
    const unsigned flags = (unsigned char)remaining->data[0];
    memcpy(&message->id, remaining->data + 1, sizeof message->id);
    qb_wire in = {qb_span_skip(*remaining, 1 + sizeof message->id), false};
    uint64_t target_queue_kind = flags >> TARGET_QUEUE_KIND_SHIFT;
    message->group = (qb_span){"", 0};
    if (target_queue_kind == HAS_GROUP) {
        target_queue_kind = qb_wire_read_number(&in);
        message->group = qb_wire_read_bytes(&in);
    }
    if (flags & HAS_SENT_AT)
        message->sent_at = (int64_t)qb_wire_read_number(&in);
    message->is_disposable = flags & DISPOSABLE;
    message->target_queue_kind = (uint8_t)target_queue_kind;
    for (unsigned i = 0; i < PACK_LABEL_COUNT; i++)
        if (flags & 1U << i)
            *labels[i] = qb_wire_read_bytes(&in);
    message->body = qb_wire_read_bytes(&in);
    *remaining = in.remaining;
    return !in.failed && target_queue_kind <= QB_TARGET_ANY;
}
