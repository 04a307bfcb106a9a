/* Verifies the whole store. */
#ifndef QB_STORE_CHECK_H
#define QB_STORE_CHECK_H

#include "store/engine/store.h"

/** Logs each violation of the store's integrity, and fails with the first. Changes nothing. */
qbr_status qb_store_check(qb_store *store, int64_t *message_count, qbr_error *error);

/** Like qb_store_check(), inside a transaction of @p db, but accepts a quarantine. */
qbr_status store_check_copy(store_db *db, qbr_error *error);

#endif
