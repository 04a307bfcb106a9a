/* The offsets of a database's tables: see core/offsets.h. */
#ifndef QB_SQL_COMMIT_OFFSETS_H
#define QB_SQL_COMMIT_OFFSETS_H

#include "core/offsets.h"
#include "sql/core/session.h"

#define SQL_OFFSET_TABLE "qbridge_offset"

/** Valid until the session that opened it is closed. */
typedef struct sql_offsets {
    const char *table;  /* Quoted. nullptr in a dry run, if there is no such table. */
    const char *schema; /* Quoted, or nullptr. */
    const char *destination;
    uint64_t location_hash; /* These two are as in qb_stored_offsets. */
    uint64_t origin_hash;
} sql_offsets;

/** Finds the table of offsets in @p schema, which may be nullptr, and creates it unless
 * @p is_dry_run is set. */
qbr_status sql_offsets_open(sql_offsets *out, sql_session *session, const char *schema,
                            const char *destination, bool is_dry_run, qbr_error *error);

qbr_status sql_offsets_read(const sql_offsets *offsets, sql_session *session,
                            const qb_stream *stream, qb_stored_offsets *out, qbr_error *error);

/** Applies @p update in the transaction of @p session. */
qbr_status sql_offsets_write(const sql_offsets *offsets, sql_session *session,
                             const qb_offset_update *update, qbr_error *error);

#endif
