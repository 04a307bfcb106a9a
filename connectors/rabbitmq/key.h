/* Inbox deduplication keys for a broker's messages. The keys are stored, so their computation is
 * part of the storage format. */
#ifndef QB_RABBITMQ_KEY_H
#define QB_RABBITMQ_KEY_H

#include "core/dedup.h"

/* The header that stores a message's keys while the message is in the spool. Never published. */
#define RMQ_KEY_HEADER "qbridge-inbox-key"

/** Computes the key of @p message, received from @p origin with @p id. Two messages with the same
 * id may differ, since other publishers can choose any id. */
qb_inbox_key rmq_compute_key(qb_span origin, qb_span id, const qb_message *message);

#endif
