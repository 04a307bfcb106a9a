/* Writes the batches of an extended transaction, postponing the changes that fail: see postponed.h.
 */
#ifndef QB_SQL_REPLICA_EXTENDED_WRITER_H
#define QB_SQL_REPLICA_EXTENDED_WRITER_H

#include "sql/replica/postponed.h"

/** Set the first two members, and zero the others. */
typedef struct sql_extended_writer {
    sql_replica *replica;
    bool fires_triggers;

    sql_postponed postponed;
    int64_t next_retry_ms;
    /* Of the first postponed change that is not rejected, at the last retry. */
    qbr_error error;
    bool awaits_changes; /* That error is a conflict with other rows. */
} sql_extended_writer;

/** Writes or postpones the @p count @p edits. */
qbr_status sql_write_extended(sql_extended_writer *writer, const sql_edit *edits,
                              const sql_change_details *details, size_t count, qbr_error *error);

/** See qb_sink_ops.finish. */
qbr_status sql_finish_extended(sql_extended_writer *writer, bool is_drained, qb_blocker *blocker,
                               qbr_error *error);

/** Discards the postponed changes. */
void sql_reset_extended_writer(sql_extended_writer *writer);

/** Adds the row and a hint to the item error with which the database has just refused a write to @p
 * target. */
void sql_explain_write_error(const sql_session *session, const sql_replica_table *target,
                             qb_span row, qbr_error *error);

#endif
