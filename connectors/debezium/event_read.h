/* Converts Debezium's events to qbridge's own changes. docs/debezium.md has the rules. */
#ifndef QB_DEBEZIUM_EVENT_READ_H
#define QB_DEBEZIUM_EVENT_READ_H

#include "core/batch.h"

/** Converts each message of @p batch that is an event, up to the first that has to be rejected. A
 * second call changes nothing. Sets `batch->arena.failed` if allocation fails. With @p allows_loss,
 * accepts an event that has no key, and a truncation that may be out of order. */
void debezium_read_events(qb_batch *batch, bool allows_loss);

#endif
