/* Converts a cell of one table to the cell that a take would store in another, with no message. */
#ifndef QB_FORMAT_CELL_CONVERSION_H
#define QB_FORMAT_CELL_CONVERSION_H

#include "format/converter.h"

/** Like qb_convert_to_cell(), for the @p cell of @p source, which is not NULL. The result is in
 * @p cell, in @p scratch or in the converter's arena. */
qbr_status qb_convert_cell(qb_converter *converter, const qb_column *source, qb_span cell,
                           const qb_column *target, qb_span *out, qb_buffer *scratch,
                           qbr_error *error);

#endif
