/* Compares the cells of one column by meaning. Two cells have the same canonical form exactly if
 * they are the same value, whether a cell was read from the column or converted to be stored there.
 *
 * Only notation is ignored: that of a number, a time, a UUID or a JSON document, the order of a
 * SET, and the padding of a char(n). Any other literal keeps its text, since only its database can
 * parse that. The form is not stored, and may change. */
#ifndef QB_FORMAT_CANONICAL_H
#define QB_FORMAT_CANONICAL_H

#include "format/value.h"

/** Appends the canonical form of @p cell, which may be NULL. Overwrites @p scratch. */
void qb_canonical_add_cell(qb_buffer *out, const qb_column *column, qb_span cell,
                           qb_buffer *scratch);

/** Sets @p is_equal if two cells have the same canonical form. Returns false if out of memory. */
bool qb_compare_cells(const qb_column *column, qb_span left, qb_span right, bool *is_equal);

#endif
