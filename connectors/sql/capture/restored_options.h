/* Keeps a restored registry from widening a table's --columns or --where.
 *
 * A capture and the node's record of its table (known_tables.h) differ after either was restored,
 * and neither shows which is newer. So the record follows a capture that is narrower, and a capture
 * that may be wider stops the sync until a run gives that option. */
#ifndef QB_SQL_CAPTURE_RESTORED_OPTIONS_H
#define QB_SQL_CAPTURE_RESTORED_OPTIONS_H

#include "sql/capture/log.h"

/** Fails if a table's last capture is wider than the node's record of the table, or than the
 * options of its schema. Call this under the registry's lock, before any change is sent. */
qbr_status sync_check_restored_options(sync_log *log, qbr_error *error);

/** Fails with QBR_TRANSIENT if the registry may have been restored since
 * sync_check_restored_options(). Call this after reading changes, with the same @p session. */
qbr_status sync_check_last_capture(const sync_log *log, sql_session *session, qbr_error *error);

#endif
