/* Adds checksums to the packs and entries of a store that was upgraded from format 1. */
#ifndef QB_STORE_UPGRADE_H
#define QB_STORE_UPGRADE_H

#include "store/engine/transaction.h"

/** Works in small transactions, between which the store is usable. Stops early if the write lock
 * or disk space is unavailable, and the next call continues. */
void store_finish_upgrade(qb_store *store);

#endif
