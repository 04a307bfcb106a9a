/* Retains the native transaction ids and removed messages of a decided transaction until its
 * databases have committed too, in case of a heuristic rollback in one of them. These functions run
 * inside a transaction of the store. */
#ifndef QB_STORE_LOG_HEURISTIC_H
#define QB_STORE_LOG_HEURISTIC_H

#include "store/engine/db.h"
#include "store/queue/branch.h"

/** Selects rows of the table `taken` as entries whose `owner_id` is RETAINED_OWNER_ID. */
#define SELECT_RETAINED_ENTRIES                                                                    \
    "SELECT 0x7fffffffffffffff, queue, rank, pack, 0, mask, whole, bytes, 0, 0, 0, 0, 0, 0"
#define RETAINED_OWNER_ID INT64_MAX

void heuristic_add_native_xids(store_db *db, const xa_decision *decision, const sent_summary *sent);

/** Deletes the native ids and retained messages of the transactions of @p run up to
 * @p last_number. */
void heuristic_drop_native_xids(store_db *db, int64_t run, int64_t last_number);

void heuristic_read_native_xids(store_db *db, int64_t run, xa_record *record, qb_arena *arena);

/** Implements xa_log_ops.recover_messages: dead-letters the messages that transaction @p id
 * removed, and a report of any other damage. */
qbr_status heuristic_recover_messages(store_db *db, const xa_id *id,
                                      const xa_native_xid *native_xid, qbr_error *damage_report,
                                      qbr_error *error);

#endif
