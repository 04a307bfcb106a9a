/* A list of cells in a temporary file, so that a pass over any number of rows needs little memory.
 * Must be zero-initialized. */
#ifndef QB_SQL_SOURCE_SPOOL_H
#define QB_SQL_SOURCE_SPOOL_H

#include <stdio.h>

#include "base/arena.h"
#include "base/error.h"

typedef struct sql_spool {
    FILE *file;
    int64_t size;
    uint64_t rows;
} sql_spool;

/** Empties and opens @p spool for writing. */
qbr_status sql_spool_start(sql_spool *spool, bool in_memory, qbr_error *error);

/** An sql_row_fn that appends to the sql_spool @p spool. */
bool sql_spool_add(void *spool, const qb_span *cells, size_t count);

/** Reads up to @p *count cells from @p *offset into @p arena, and updates @p *count and
 * @p *offset. */
qbr_status sql_spool_read(sql_spool *spool, int64_t *offset, qb_span *cells, size_t *count,
                          qb_arena *arena, qbr_error *error);

/** Moves @p *offset back before @p cells, which are the last @p count cells that were read. */
void sql_spool_unread(int64_t *offset, const qb_span *cells, size_t count);

void sql_spool_free(sql_spool *spool);

#endif
