/* A pack, as held by the store and as sent by a peer. */
#include "fuzz/fuzz.h"
#include "remote/protocol.h"

static void require_readable_headers(qb_span headers)
{
    qb_span remaining = headers;
    for (qb_span name, value; qb_headers_next(&remaining, &name, &value);) {
        require(is_subspan((qb_span){name.data, name.size + 1}, headers));
        require(is_subspan((qb_span){value.data, value.size + 1}, headers));
        require(name.data[name.size] == '\0' && value.data[value.size] == '\0');
    }
}

/* Requires that the packs of @p writer contain exactly @p messages. */
static void require_contents(const pack_writer *writer, const qb_message_vector *messages)
{
    size_t count = 0;
    for (size_t i = 0; i < writer->pending_packs.count; i++) {
        const qb_pending_pack *pack = &writer->pending_packs.items[i];
        qb_span remaining = {writer->data.data + pack->offset, pack->size};
        qb_message message = {0};
        require(pack->count > 0 && pack->count <= PACK_MAX_MESSAGES);
        for (unsigned j = 0; j < pack->count; j++) {
            require(count < messages->count && pack_read(&remaining, &message));
            require(are_messages_equal(&message, &messages->items[count++]));
        }
        require(remaining.size == 0);
    }
    require(count == messages->count);
}

void fuzz_pack(qb_span input)
{
    pack_writer writer = {0};
    qb_message_vector messages = {0};
    qb_message message = {0};
    qbr_error error;
    for (qb_span remaining = input; pack_read(&remaining, &message);) {
        require(is_subspan(message.body, input) && is_subspan(message.subject, input));
        require(is_subspan(remaining, input) && message.sent_at >= 0);
        if (check_result(qb_message_check(&message, QB_DEFAULT_BODY_LIMIT, &error), &error))
            require_readable_headers(message.headers);
        QB_VECTOR_ADD(&messages, message);
        pack_writer_add(&writer, 1, &message);
    }
    require_contents(&writer, &messages);
    pack_writer_free(&writer);
    QB_VECTOR_FREE(&messages);
}
