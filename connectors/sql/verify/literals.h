/* A literal, such as an array or an interval, is stored in its database's own notation. So where
 * the source's text differs from the replica's, the replica's database parses the source's text. */
#ifndef QB_SQL_VERIFY_LITERALS_H
#define QB_SQL_VERIFY_LITERALS_H

#include "sql/verify/digest.h"

typedef struct verify_literal {
    size_t index; /* Of the compared column. */
    qb_span text;
    qb_span *parsed_cell;
} verify_literal;

/** To initialize, set the first two members. The caller frees `literals`. */
typedef struct verify_literal_batch {
    verify_hasher *hasher;
    qb_arena *arena;
    QB_VECTOR(verify_literal) literals;
} verify_literal_batch;

/** Whether two rows of @p pair can be equal although their digests from a scan differ. */
bool verify_has_literals(const verify_pair *pair);

/** Adds the literals in which the two @p rows differ. If there are any, sets @p parsed_cells to an
 * array for verify_hash_row(), which verify_parse_literals() fills. */
qbr_status verify_add_literals(verify_literal_batch *batch,
                               const qb_span *const rows[VERIFY_SIDE_COUNT], qb_span **parsed_cells,
                               qbr_error *error);

/** A literal that the database rejects keeps "no value" as its parsed cell. */
qbr_status verify_parse_literals(verify_literal_batch *batch, qbr_error *error);

#endif
