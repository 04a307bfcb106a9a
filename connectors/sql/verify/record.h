/* What a scan keeps of a row: its digests, and its key as its own database returned the key. A
 * record is a byte string, with the same layout in memory and in a temporary file. */
#ifndef QB_SQL_VERIFY_RECORD_H
#define QB_SQL_VERIFY_RECORD_H

#include "base/wire.h"
#include "sql/verify/digest.h"

enum {
    VERIFY_RECORD_HEADER_SIZE = sizeof(verify_row_digests) + 1
};

/** Appends @p count cells, which may be NULL. */
static inline void verify_encode_key(qb_buffer *out, const qb_span *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        qb_buffer_add_char(out, cells[i].data ? 1 : 0);
        qb_wire_add_bytes(out, cells[i]);
    }
}

/** Sets @p count @p cells, which point into @p key. */
static inline void verify_decode_key(qb_span key, qb_span *cells, size_t count)
{
    qb_wire in = {.remaining = key};
    for (size_t i = 0; i < count; i++) {
        const bool has_value = qb_wire_read_number(&in) == 1;
        const qb_span bytes = qb_wire_read_bytes(&in);
        cells[i] = has_value ? bytes : (qb_span){nullptr, 0};
    }
}

static inline void verify_record_write(qb_buffer *out, verify_side_index side,
                                       const verify_row_digests *digests, const qb_span *key,
                                       size_t key_count)
{
    qb_buffer_add(out, digests, sizeof *digests);
    qb_buffer_add_char(out, (char)side);
    verify_encode_key(out, key, key_count);
}

static inline verify_row_digests verify_record_get_digests(qb_span record)
{
    verify_row_digests digests;
    memcpy(&digests, record.data, sizeof digests);
    return digests;
}

static inline verify_side_index verify_record_get_side(qb_span record)
{
    return (verify_side_index)record.data[sizeof(verify_row_digests)];
}

/** The result is for verify_decode_key(). */
static inline qb_span verify_record_get_key(qb_span record)
{
    return qb_span_skip(record, VERIFY_RECORD_HEADER_SIZE);
}

#endif
