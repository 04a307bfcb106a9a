/* Hashes rows by meaning. A source row is first converted as an apply would convert it, so it has
 * the digest of the row that the replica should hold. A value that the replica cannot hold equals
 * none of the replica's. */
#ifndef QB_SQL_VERIFY_DIGEST_H
#define QB_SQL_VERIFY_DIGEST_H

#include "format/converter.h"
#include "sql/verify/pair.h"

/** A 128-bit hash with a random seed, which is valid in one process. */
typedef struct verify_digest {
    uint64_t low, high;
} verify_digest;

static inline bool verify_digests_equal(verify_digest a, verify_digest b)
{
    return a.low == b.low && a.high == b.high;
}

typedef struct verify_row_digests {
    verify_digest key; /* If the key has a NULL, this is `row`. */
    verify_digest row;
} verify_row_digests;

/** For one thread. To initialize, set `pair` and zero the other members. */
typedef struct verify_hasher {
    const verify_pair *pair;
    bool *is_same_type; /* For each compared column: a source cell needs no conversion. */
    qb_converter converter;
    qb_arena arena;
    qb_buffer form, export_scratch, form_scratch;
} verify_hasher;

/** Sets @p out to the cell of the other side for @p cell, which is of the compared column @p index
 * of @p side and not NULL. The result is valid until the next call on @p hasher. Fails with
 * QBR_ITEM if the other side's column cannot hold the value. */
qbr_status verify_convert_cell(verify_hasher *hasher, verify_side_index side, size_t index,
                               qb_span cell, qb_span *out, qbr_error *error);

/** Hashes the compared @p cells of @p side. Unless nullptr, @p parsed_cells has for each column
 * "no value", or the cell that the replica's database makes of the source's. */
qbr_status verify_hash_row(verify_hasher *hasher, verify_side_index side, const qb_span *cells,
                           const qb_span *parsed_cells, verify_row_digests *out, qbr_error *error);

/** Like verify_hash_row(), for the one column at @p index. */
qbr_status verify_hash_cell(verify_hasher *hasher, verify_side_index side, size_t index,
                            const qb_span *cells, const qb_span *parsed_cells, verify_digest *out,
                            qbr_error *error);

void verify_hasher_free(verify_hasher *hasher);

#endif
