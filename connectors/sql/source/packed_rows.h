/* The packed rows of a change log on PostgreSQL or MariaDB, each of which holds up to 100 rows of a
 * snapshot.
 *
 * A packed row has the op "R", the number of rows in `old_row`, and their concatenated records in
 * `new_row`, which on MariaDB are separated by NUL. The rows have consecutive sequence numbers,
 * from the packed row's.
 *
 * 1. A batch has all the items of a packed row or none. A sync commits no batch that has a rejected
 *    item, so deleting the packed row loses none.
 * 2. Only a claim from a list reads packed rows, since their entries in the list have a colon and
 * the number of rows after the sequence number.
 * 3. If a packed row does not fit in a claim, the pass ends, and at least that row is unpacked
 * before the next. */
#ifndef QB_SQL_SOURCE_PACKED_ROWS_H
#define QB_SQL_SOURCE_PACKED_ROWS_H

#include "sql/source/state.h"

enum {
    SQL_LOG_CELL_COUNT = 8, /* The columns of the log, and the row id. */
    /* The rows of a claim that has a packed row and a size cap, which then exceeds any packed row.
     */
    SQL_MAX_CAPPED_ROWS_WITH_PACKS = 64
};

/** An iterator over the rows in a packed row. */
typedef struct sql_packed_row {
    qb_span cells[SQL_LOG_CELL_COUNT]; /* Of the current row, as if it were not packed. */
    qb_span remaining_records;
    int64_t remaining_count;
    int64_t next_seq;
    char seq_text[24];
} sql_packed_row;

/** Returns false if the log row in @p cells is not packed. */
bool sql_packed_row_open(sql_packed_row *out, const qb_span *cells, size_t cell_count);

/** Advances to the next row. Returns false after the last. */
bool sql_packed_row_read_next(sql_packed_row *row);

/** Returns how many of the list's @p count @p entries fit in @p attempt, and sets its
 * `listed_item_count` and `has_packed_rows`. */
size_t sql_count_fitting_entries(sql_attempt *attempt, const qb_span *entries, size_t count);

/** Unpacks the log's first packed row, and some or all of the others. No transaction may be open,
 * and no batch in flight. */
qbr_status sql_unpack_log(sql_table_source *source, sql_session *session, qbr_error *error);

#endif
