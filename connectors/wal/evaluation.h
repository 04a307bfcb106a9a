/* Computes on the server what the stream lacks: whether a row meets the table's condition, and
 * before PostgreSQL 18 the generated columns. A publication's row filter would reject conditions
 * on user-defined types, and could make the application's writes fail.
 *
 * A table's query has one text array for each input column, with an element for each row. For each
 * row it selects the condition, and then the generated columns. */
#ifndef QB_WAL_EVALUATION_H
#define QB_WAL_EVALUATION_H

#include "wal/stream.h"

/** Sets the query of @p out and its lists of names, if @p table needs a query. */
qbr_status wal_build_query(sync_log *log, sync_table *table, wal_table_state *out,
                           qbr_error *error);

/** Evaluates the events that have `needs_evaluation` and the table of the event at @p first_index.
 * An update that enters the condition becomes an insert, and one that leaves it a delete. */
qbr_status wal_evaluate_events(sql_session *session, wal_stream *stream, size_t first_index,
                               qbr_error *error);

#endif
