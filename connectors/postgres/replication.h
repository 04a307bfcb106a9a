/* A logical replication connection: replication commands, and then a two-way stream of frames. */
#ifndef QB_POSTGRES_REPLICATION_H
#define QB_POSTGRES_REPLICATION_H

#include "sql/core/session.h"

typedef struct pg_replication pg_replication;

/** Whether @p session uses libpq, as pg_replication_open() requires. */
bool pg_supports_replication(const sql_session *session);

/** Connects to the address of @p session. */
qbr_status pg_replication_open(pg_replication **out, const sql_session *session, qbr_error *error);

/** Accepts nullptr. Cancels a command that is still running. */
void pg_replication_close(pg_replication *replication);

/** The server's version, such as 150018. */
int pg_replication_get_version(const pg_replication *replication);

/** The SQLSTATE of the last failure. */
const char *pg_replication_get_state(const pg_replication *replication);

/** Sends a replication command, or SQL that has no parameter. */
qbr_status pg_replication_send(pg_replication *replication, const char *command, qbr_error *error);

/** Waits up to @p timeout_ms for the command's result, and sets @p is_ready. */
qbr_status pg_replication_poll(pg_replication *replication, int timeout_ms, bool *is_ready,
                               qbr_error *error);

/** Waits for the command to end or to start the stream. Appends any result to @p rows, unless that
 * is nullptr. */
qbr_status pg_replication_finish(pg_replication *replication, sql_rows *rows, qbr_error *error);

/** Sets @p out to the next frame, which is valid until the next call, or to "no value" if none has
 * arrived. Does not block. */
qbr_status pg_replication_read(pg_replication *replication, qb_span *out, qbr_error *error);

/** After pg_replication_read() has returned no frame, waits up to @p timeout_ms for more input.
 * Returns false after the timeout. */
bool pg_replication_wait(const pg_replication *replication, int timeout_ms);

qbr_status pg_replication_write(pg_replication *replication, qb_span frame, qbr_error *error);

/** Ends the stream, and waits briefly until the server has read every written frame and has
 * released the slot. */
void pg_replication_end(pg_replication *replication);

#endif
