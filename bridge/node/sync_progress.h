/* Combines what a database shows of a sync with what the sync's own node has stored. */
#ifndef QB_NODE_SYNC_PROGRESS_H
#define QB_NODE_SYNC_PROGRESS_H

#include "node/node.h"
#include "sql/status/inventory.h"
#include "store/catalog/sync_reports.h"
#include "wal/progress.h"

/** Sets @p out to a hash that identifies the database of @p session, whatever its address. */
qbr_status sync_read_database_id(sql_session *session, int64_t *out, qbr_error *error);

/** Sets @p out to the queue @p name as a registry has it, or to nullptr if @p name is. The queue,
 * or its peer, need not exist on @p node, which may be nullptr. */
qbr_status sync_resolve_queue_name(qbr_node *node, const char *name, const char **out,
                                   qb_arena *arena, qbr_error *error);

/** Sets `report->id` for @p entry, from `report->database_id`. */
void sync_set_report_id(qb_sync_report *report, const sync_entry *entry);

/** For the measured WAL sync @p entry of @p node: loads @p progress, which must be zeroed, and sets
 * the entry's lag if it has an upper bound. Raises `report->sent_until` to the latest time that the
 * store proves; `report->id` must be set. Call wal_progress_clear() even on failure. */
qbr_status sync_load_wal_progress(qbr_node *node, const sql_session *session, sync_entry *entry,
                                  qb_sync_report *report, wal_progress *progress, qbr_error *error);

/** A sync_skipped_tables_fn. @p context is a qbr_node, or nullptr. */
qbr_status sync_find_skipped_tables(void *context, sql_session *session, sync_entry *entry,
                                    qbr_error *error);

#endif
