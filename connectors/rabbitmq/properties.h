/* Converts message properties to and from AMQP properties. docs/rabbitmq.md has the mapping. */
#ifndef QB_RABBITMQ_PROPERTIES_H
#define QB_RABBITMQ_PROPERTIES_H

#include "core/batch.h"
#include "rabbitmq/frames.h"
#include "rabbitmq/url.h"

typedef QB_VECTOR(amqp_table_entry_t) rmq_table_entry_vector;

/** Appends the frames that publish a message of an outgoing queue, and sets @p id to its AMQP
 * message id. @p delivery_nonce is the value of its QB_DELIVERY_NONCE header, if any. Fails with
 * QBR_ITEM, appending nothing, if AMQP cannot represent the message. */
qbr_status rmq_add_publish(qb_buffer *out, const broker_url *url, const qb_message *message,
                           qb_span delivery_nonce, size_t max_frame_size, char id[QB_ID_TEXT_SIZE],
                           rmq_table_entry_vector *entries, qbr_error *error);

typedef struct rmq_decoded_delivery {
    qb_item item;
    /* Unless its digest is 0, the key in the old format, which includes the broker's headers. */
    qb_inbox_key legacy_key;
    int64_t return_count; /* How often the message was returned to a quorum queue. */
} rmq_decoded_delivery;

/** Decodes @p delivery. @p out points into @p delivery and @p scratch, and has an inbox key if the
 * message has an id. Every delivery can be decoded, so this returns false only if out of memory. */
bool rmq_read_delivery(rmq_decoded_delivery *out, const rmq_command *delivery, qb_span origin,
                       qb_id_generator *id_generator, qb_buffer *scratch);

#endif
