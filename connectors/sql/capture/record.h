/* Lists of cells in PostgreSQL's text format for records: (1,"a ""b""",) */
#ifndef QB_SQL_CAPTURE_RECORD_H
#define QB_SQL_CAPTURE_RECORD_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"

/** Replaces @p cells with a qb_span for each cell, in @p text or @p arena. Also parses a
 * one-dimensional array. Returns false if @p text is malformed or an allocation fails. */
bool record_read(qb_span text, qb_span_vector *cells, qb_arena *arena);

/** Whether @p record has a cell that equals @p cell. Sets `arena->failed` if out of memory. */
bool record_contains(qb_span record, qb_span cell, qb_arena *arena);

/** Returns the @p cells of a record with commas and no quotes, for display, in @p arena. */
const char *record_join_cells(const qb_span_vector *cells, qb_arena *arena);

/** Appends @p cell to the record in @p out, which is initially empty. The record is complete after
 * each call. */
void record_add(qb_buffer *out, qb_span cell);

#endif
