/* Chooses the dead-letter queue for a message. */
#ifndef QB_STORE_QUEUE_DEAD_LETTER_H
#define QB_STORE_QUEUE_DEAD_LETTER_H

#include "message/pack.h"
#include "store/queue/kind.h"

/** Adds to @p writer the dead letter for @p message from a queue of @p kind, unless the message is
 * disposable and not transactional. */
void store_queue_dead_letter(pack_writer *writer, qb_queue_kind kind, const char *origin,
                             const qb_message *message, const char *reason, qb_buffer *scratch);

#endif
