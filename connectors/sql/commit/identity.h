/* The ids by which a change names its source. They are stored in messages and in qbridge_binding,
 * so every version must compute them alike. None depends on the address or the driver. */
#ifndef QB_SQL_COMMIT_IDENTITY_H
#define QB_SQL_COMMIT_IDENTITY_H

#include "sql/core/session.h"

/** A hash as 16 hexadecimal digits, or empty if the id is unknown. */
typedef struct sql_identity {
    char text[17];
} sql_identity;

/** Reads the id to which replicas are bound. The id survives a restart and a failover.
 *
 * MariaDB and SQLite have no persistent id, so the marker table's id is used. With @p create a
 * missing marker table is created; otherwise @p out is then empty. */
qbr_status sql_read_database_id(sql_session *session, bool create, sql_identity *out,
                                qbr_error *error);

/** Reads the id by which cycles are detected. Unlike the database id, this id differs in a physical
 * copy of the database. Empty for a dialect that cannot be the source of a sync. */
qbr_status sql_read_instance_id(sql_session *session, sql_identity *out, qbr_error *error);

/** Returns the id of a table in `source.lineage`, which is empty if @p instance_id is. */
sql_identity sql_compute_table_id(const sql_identity *instance_id, qb_span schema, qb_span table);

#endif
