/* The evidence of a Kafka transaction's outcome is one of its own records. The node stores where
 * that record is before it prepares, and recovery finds out whether a consumer can read it. */
#ifndef QB_KAFKA_MARKER_H
#define QB_KAFKA_MARKER_H

#include "kafka/client.h"
#include "store/engine/store.h"
#include "tm/resource.h"

typedef struct kafka_marker {
    uint64_t number; /* Of the transaction, in its run. */
    int32_t partition;
    int64_t offset;
    int64_t hash; /* From kafka_hash_record(). */
} kafka_marker;

/** Replaces the marker of @p run. Every earlier transaction of @p run that has prepared must have
 * committed. The write is durable with the store's next synced one. */
qbr_status kafka_write_marker(qb_store *store, const xa_id *run, const kafka_marker *marker,
                              qbr_error *error);

qbr_status kafka_delete_marker(qb_store *store, const xa_id *run, qbr_error *error);

/** Finds the outcome of the prepared transaction @p id, whose producer has been fenced. Reopens
 * @p client as a consumer, and closes it. */
qbr_status kafka_query_marker(kafka_client *client, qb_store *store, const xa_id *id,
                              xa_marker_state *out, qbr_error *error);

#endif
