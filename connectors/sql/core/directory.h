/* The directory: a table that maps each public queue to its node. */
#ifndef QB_SQL_CORE_DIRECTORY_H
#define QB_SQL_CORE_DIRECTORY_H

#include "base/vector.h"
#include "sql/core/session.h"

typedef struct sql_directory_entry {
    const char *id, *queue, *node, *node_name;
} sql_directory_entry;

typedef QB_VECTOR(sql_directory_entry) sql_directory_entry_vector;

/** Connects, and checks the table's format. With @p create, creates a missing table. None of these
 * functions fails with QBR_CAUSE_NOT_FOUND, which callers would read as a missing queue. */
qbr_status sql_directory_open(sql_session **out, sql_connect_fn *connect, const char *address,
                              bool create, qbr_error *error);

/** Appends to @p entries the sql_directory_entry of @p id, if any, or every entry if @p id is
 * nullptr. The strings are valid until @p session is closed. */
qbr_status sql_directory_read(sql_session *session, const char *id,
                              sql_directory_entry_vector *entries, qbr_error *error);

/** Replaces the row of `entry->id`, or deletes that row if `entry->queue` is nullptr. */
qbr_status sql_directory_write(sql_session *session, const sql_directory_entry *entry,
                               qbr_error *error);

#endif
