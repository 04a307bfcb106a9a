/* Prefetching, for a single-writer database, where batches cannot overlap.
 *
 * While a batch is deleted and committed, a second session reads the following rows without locking
 * them. The next claim takes the write lock, and uses those rows only if no other session has
 * committed since the previous claim. */
#ifndef QB_SQL_SOURCE_PREFETCH_H
#define QB_SQL_SOURCE_PREFETCH_H

#include "sql/source/state.h"

/** Starts to read the rows after @p previous_claim, whose transaction is open, if that is safe and
 * the batch is large enough. */
void sql_prefetch_start(sql_table_source *source, const sql_attempt *previous_claim);

/** Fills @p attempt, whose transaction has begun, with the prefetched rows. Returns false if there
 * are none or they are not usable. */
bool sql_prefetch_take(sql_table_source *source, sql_attempt *attempt);

/** Waits for the reader thread, and frees `source->prefetch`. */
void sql_prefetch_free(sql_table_source *source);

#endif
