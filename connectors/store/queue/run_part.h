/* Records which messages of an outgoing queue belong to an atomic run: see
 * schemas/store/atomic_runs.sql. These functions run inside a write. */
#ifndef QB_STORE_QUEUE_RUN_PART_H
#define QB_STORE_QUEUE_RUN_PART_H

#include "store/engine/db.h"

/** Returns a random positive id below 2^61, as the id of a branch's run must be. */
int64_t run_generate_id(store_db *db);

/** If the new @p entry is in the outgoing queue of a peer's queue, adds its messages to the part of
 * @p run_id that starts at @p first_pack. */
void run_part_add_entry(store_db *db, int64_t run_id, int64_t first_pack, const store_entry *entry);

/** Commits or deletes the parts of the branch @p owner_id. */
void run_parts_resolve(store_db *db, int64_t owner_id, bool commit);

/** Returns the first pack of the first committed part in @p queue_id that is not delayed, or 0. The
 * messages from that pack on must not be forwarded before that run. */
int64_t run_parts_find_first_pack(store_db *db, int64_t queue_id);

#endif
