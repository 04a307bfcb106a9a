/* Builds and runs the queries on one side. Each is a transaction of its own, so that a comparison
 * holds no snapshot or lock for long. */
#ifndef QB_SQL_VERIFY_QUERY_H
#define QB_SQL_VERIFY_QUERY_H

#include "sql/verify/pair.h"

/** A driver may buffer a whole result, so a query selects at most about this many bytes. */
constexpr size_t VERIFY_MAX_RESULT_BYTES = 16 << 20;

/** Resets the builder of the side's session, and starts a query with "SELECT ". */
sql_builder *verify_begin_query(const verify_side *side);

/** Appends the side's `cells`. Unless @p size_cap is 0, a long value of more bytes is NULL, and one
 * more cell has the size of the first such value, or is NULL. The side must then have a long cell.
 */
void verify_add_cells(sql_builder *builder, const verify_side *side, size_t size_cap);

/** Appends the table, WHERE and the side's condition. */
void verify_add_source(sql_builder *builder, const verify_side *side);

/** Runs the query of verify_begin_query(). */
qbr_status verify_run_query(const verify_side *side, sql_statement *statement, qbr_error *error);

/** Whether to build and run a query again after its @p failure, possibly after a delay. @p deadline
 * is initially 0, and is kept between the attempts. */
bool verify_prepare_retry(verify_side *side, const qbr_error *failure, int64_t *deadline);

/** Whether the database cannot find a row by the @p count @p cells that were read from that row. */
bool verify_is_unusable_key(const verify_side *side, const qb_span *cells, size_t count);

qbr_status verify_count_rows(const verify_side *side, int64_t *out, qbr_error *error);

#endif
