/* Reads the current rows of keys that a scan found to differ. */
#ifndef QB_SQL_VERIFY_LOOKUP_H
#define QB_SQL_VERIFY_LOOKUP_H

#include "sql/verify/record.h"

/** The rows that one side has for a key. */
typedef struct verify_state {
    size_t row_count;
    verify_digest digest; /* The sum of their digests. */
} verify_state;

static inline bool verify_states_equal(verify_state a, verify_state b)
{
    return a.row_count == b.row_count && verify_digests_equal(a.digest, b.digest);
}

/** A key that differed. */
typedef struct verify_candidate {
    verify_digest key;
    qb_span records[VERIFY_SIDE_COUNT]; /* From the scan. Empty if that side had no row. */
    verify_state states[VERIFY_SIDE_COUNT];
    int64_t source_changed_at; /* When a lookup last found another source state, or 0. */

    /* These are valid until the next lookup. */
    const qb_span *rows[VERIFY_SIDE_COUNT]; /* The cells of one current row, or nullptr. */
    qb_span *parsed_cells;                  /* See verify_hash_row(). */
} verify_candidate;

/** To initialize, set `pair` and `hasher.pair`, and zero the other members. */
typedef struct verify_lookup {
    verify_pair *pair;
    verify_hasher hasher;
    qb_arena arena;
} verify_lookup;

/** Returns the candidate for two cells of the matcher's differences, which it points into. */
verify_candidate verify_make_candidate(const qb_span records[VERIFY_SIDE_COUNT]);

/** Sets @p out to the cells of the key of @p candidate, in the arena of @p lookup, or to nullptr.
 * Returns their side, which is @p preferred_side if that had a row. */
verify_side_index verify_get_key(verify_lookup *lookup, const verify_candidate *candidate,
                                 verify_side_index preferred_side, const qb_span **out);

/** Whether a lookup finds the rows of @p candidate for as long as they exist. */
bool verify_can_look_up(verify_lookup *lookup, const verify_candidate *candidate);

/** Returns the maximum number of candidates for one verify_look_up(). */
size_t verify_get_lookup_size(const verify_pair *pair);

/** Replaces the states and the rows of @p count @p candidates. */
qbr_status verify_look_up(verify_lookup *lookup, verify_candidate *candidates, size_t count,
                          qbr_error *error);

void verify_lookup_free(verify_lookup *lookup);

#endif
