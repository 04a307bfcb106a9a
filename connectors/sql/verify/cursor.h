/* Reads every row of one side once, in pages that follow the table's key. */
#ifndef QB_SQL_VERIFY_CURSOR_H
#define QB_SQL_VERIFY_CURSOR_H

#include "sql/capture/label_ranges.h"
#include "sql/verify/pair.h"

/** To initialize, set the first three members and zero the others. */
typedef struct verify_cursor {
    verify_side *side;
    /* Receives the side's `cells`. A failure ends the page. */
    qbr_status (*visit)(void *context, const qb_span *cells, qbr_error *error);
    void *context;

    bool is_at_end;

    size_t *key_cells; /* For each column of the table's key, an index in the side's `cells`. */
    qb_span *key;
    qb_buffer last_key; /* Empty before the first row that has a whole key. */
    bool has_read_null_keys;
    size_t long_count; /* The cells that need a size cap. */
    size_t page_rows;
    size_t cell_limit; /* See sql_statement. */
    qb_arena arena, page_arena;

    /* For a key with an ENUM or a SET, pages are read from one range at a time, and `last_key` is
     * the position in that range. The range is (`bounds[0]`, `bounds[1]`]. */
    sync_label_ranges *label_ranges;
    qb_span_vector bounds[2];
    qb_arena bound_arenas[2];
    bool has_range;
} verify_cursor;

/** Visits the next rows, possibly none. */
qbr_status verify_cursor_read_page(verify_cursor *cursor, qbr_error *error);

void verify_cursor_free(verify_cursor *cursor);

#endif
