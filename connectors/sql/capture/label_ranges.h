/* Key ranges of a MariaDB table whose key has a label column, that is, an ENUM or a SET.
 *
 * An index sorts such a column by its number, and serves only equalities on it. So a bound holds
 * numbers, and an inequality is written as an IN list of the numbers that satisfy it. A bound may
 * have only the key's first column, and then stands for the last key with that value. */
#ifndef QB_SQL_CAPTURE_LABEL_RANGES_H
#define QB_SQL_CAPTURE_LABEL_RANGES_H

#include "sql/core/table.h"

typedef struct sync_label_ranges sync_label_ranges;

/** Sets @p out, which @p table owns, or sets nullptr if the key has no label column. The table's
 * triggers must be installed: a range may skip a SET value that is first written after this call.
 */
qbr_status sync_open_label_ranges(sync_label_ranges **out, sql_session *session, sql_table *table,
                                  qbr_error *error);

/** Sets @p last to the end of a range of at most @p row_count rows that follows @p after. Leaves
 * @p last empty if the range extends to the end of the table. An empty @p after is unlimited. */
qbr_status sync_find_label_range_end(const sync_label_ranges *ranges, sql_session *session,
                                     const qb_span_vector *after, size_t row_count, sql_rows *last,
                                     qbr_error *error);

/** Appends a condition that the key is in (@p after, @p last], as sync_find_label_range_end() found
 * them. */
void sync_add_label_range(sql_builder *builder, const sync_label_ranges *ranges,
                          const qb_span_vector *after, const qb_span_vector *last);

/** Appends a condition that the key equals @p key, a bound that has every column. */
void sync_add_label_key(sql_builder *builder, const sync_label_ranges *ranges, const qb_span *key);

#endif
