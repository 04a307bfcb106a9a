/* Converts qbridge's own changes to Debezium's events. docs/debezium.md has the format. */
#ifndef QB_DEBEZIUM_EVENT_WRITE_H
#define QB_DEBEZIUM_EVENT_WRITE_H

#include "core/batch.h"

/** A key or a value is its two parts, joined. Many events share a `schema`. */
typedef struct debezium_text {
    qb_span schema; /* "No value" for a tombstone. */
    qb_span payload;
} debezium_text;

typedef struct debezium_event {
    size_t item_index;
    debezium_text key;
    debezium_text value;
    qb_span headers; /* How SQLite stores the row's values. */
} debezium_event;

typedef QB_VECTOR(debezium_event) debezium_event_vector;

/** Replaces the contents of @p events with those of @p batch, which point into its arena. Rejects a
 * message that is not a change with the definition of its table. */
qbr_status debezium_write_events(debezium_event_vector *events, qb_batch *batch, qbr_error *error);

#endif
