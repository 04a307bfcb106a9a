/* Copies a store row by row, so that the copy holds nothing that was deleted. */
#ifndef QB_STORE_COPY_H
#define QB_STORE_COPY_H

#include "store/engine/store.h"
#include "store/repair.h"

/** Copies a snapshot of @p store to @p directory, which must be new or empty. Fails if the store
 * has damage that is not quarantined. */
qbr_status qb_store_back_up(qb_store *store, const char *directory, qbr_error *error);

/** Like qb_store_back_up(), for all that can be read of the damaged store in @p source_directory,
 * which need not open. The copy is consistent. */
qbr_status qb_store_salvage(const char *source_directory, const char *directory,
                            qb_salvage_counts *counts, qbr_error *error);

#endif
