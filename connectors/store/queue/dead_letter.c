#include "store/queue/dead_letter.h"

void store_queue_dead_letter(pack_writer *writer, qb_queue_kind kind, const char *origin,
                             const qb_message *message, const char *reason, qb_buffer *scratch)
{
    qb_message dead_letter = *message;
    kind = message->target_queue_kind == QB_TARGET_NON_TRANSACTIONAL ? QB_NON_TRANSACTIONAL : kind;
    if (kind != QB_TRANSACTIONAL && message->is_disposable)
        return;
    qb_message_dead_letter(&dead_letter, origin, reason, scratch);
    pack_writer_add(writer, kind == QB_TRANSACTIONAL ? QB_DEAD_XACT : QB_DEAD_LETTER, &dead_letter);
    writer->data.failed |= scratch->failed;
}
