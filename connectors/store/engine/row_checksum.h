/* The checksum of a row of the store, in C and as the SQL function checksum(). */
#ifndef QB_STORE_ENGINE_ROW_CHECKSUM_H
#define QB_STORE_ENGINE_ROW_CHECKSUM_H

#include "store/engine/db.h"

/** Returns the checksum of @p count integer @p columns, at most 16, followed by @p blob unless its
 * data is nullptr. The result is positive, and SQLite stores it in six bytes. */
int64_t row_compute_checksum(const int64_t *columns, size_t count, qb_span blob);

/** Whether @p stored, which is 0 for NULL, is valid for a row whose checksum is @p computed. */
static inline bool row_checksum_matches(const store_db *db, int64_t stored, int64_t computed)
{
    return stored == computed || (stored == 0 && db->is_upgrading);
}

/** Defines checksum(...), bit_count(mask) and the aggregate bit_or(mask) in the connection of @p
 * db. */
void row_checksum_register(store_db *db);

#endif
