/* A destination's position in a partitioned log, such as a Kafka topic.
 *
 * The position commits in the same transaction as the items, and only if the stored position is the
 * one that their claim started from. So each record has one effect, whichever jobs read the log.
 * A table's offsets are in its database (sql/commit/offsets.c), and any others in the store
 * (store/queue/offsets.c). */
#ifndef QB_CORE_OFFSETS_H
#define QB_CORE_OFFSETS_H

#include "base/error.h"
#include "base/span.h"

constexpr int64_t QB_NO_OFFSET = -1;

typedef struct qb_offset {
    int64_t next; /* QB_NO_OFFSET if the destination has read nothing of the partition. */
    /* The last record read, or QB_NO_OFFSET. Its hash shows whether the log is still the same. */
    int64_t last_record;
    int64_t last_hash; /* 63 bits. */
} qb_offset;

typedef struct qb_stream {
    const char *name; /* Identifies the log. */
    bool is_shared;   /* The destinations in one database or store have the same offsets. */
    int32_t partition_count;
} qb_stream;

typedef struct qb_stored_offsets {
    qb_offset *offsets;      /* The caller's array, with an element for each partition. */
    const char *destination; /* Its name. Valid until the sink reconnects. */
    uint64_t location_hash;  /* Of the database or the node that has the destination. */
    uint64_t origin_hash;    /* Likewise, but a restored copy has the same. */
} qb_stored_offsets;

/** Sets @p out, and leaves the offset of a partition unchanged if none is stored. */
typedef qbr_status qb_read_offsets_fn(void *context, const qb_stream *stream,
                                      qb_stored_offsets *out, qbr_error *error);

/** `read` is nullptr for a reader that has no destination. */
typedef struct qb_offset_reader {
    qb_read_offsets_fn *read;
    void *context;
} qb_offset_reader;

typedef struct qb_offset_change {
    int32_t partition;
    int64_t expected_next;
    qb_offset offset;
} qb_offset_change;

/** The changes are in the order of their partitions. */
typedef struct qb_offset_update {
    const qb_stream *stream;
    qb_offset_change *changes;
    size_t count;
} qb_offset_update;

/** Returns the 63-bit key of the offsets of @p destination. Keys are stored, so their derivation is
 * part of both storage formats. */
static inline int64_t qb_stream_make_key(const qb_stream *stream, const char *destination)
{
    const qb_span scope = qb_span_from_text(stream->is_shared ? "" : destination);
    return (int64_t)(qb_span_hash(scope, qb_span_hash(qb_span_from_text(stream->name), 0)) >> 1);
}

/** Fails with QBR_TRANSIENT and QBR_CAUSE_EXISTS, for a change whose `expected_next` is stale. */
static inline qbr_status qb_fail_stale_offset(const qb_offset_change *change, qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_EXISTS,
                      "another job has taken the same records of partition %d", change->partition);
}

#endif
