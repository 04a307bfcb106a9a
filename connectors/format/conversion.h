/* Converts a message's field to a table's cell, in two steps. The table in conversion.c changes the
 * representation, from the source's type to the column's. The functions of fit.h then check that
 * the column holds that value exactly. The result is the same value, or an item error. */
#ifndef QB_FORMAT_CONVERSION_H
#define QB_FORMAT_CONVERSION_H

#include "format/converter.h"

/** Sets @p cell to the converted @p value, in its field or in the converter's arena. A value that
 * @p column cannot hold exactly is a QBR_ITEM error. */
qbr_status qb_convert_to_cell(qb_converter *converter, const qb_column *column,
                              const qb_value *value, qb_span *cell, qbr_error *error);

/** Runs both steps, and leaves the result in `converter->text`. Returns nullptr, or an error text
 * that completes the sentence "the value ...". */
const char *qb_convert_value(qb_converter *converter, const qb_column *column,
                             const qb_value *value);

/** Like qb_convert_value(), for a dynamic column. Also sets the cell's @p tag. */
const char *qb_convert_dynamic(qb_converter *converter, const qb_column *column,
                               const qb_value *value, const char **tag);

/** Whether @p column can hold some value of @p type, which is not an array or QB_FROM_ANY. */
bool qb_has_conversion(qb_source_type type, const qb_column *column);

/** Whether @p column stores the `stored_text` of @p value, which preserves SQLite's original
 * text. */
bool qb_preserves_stored_text(const qb_column *column, const qb_value *value);

/** Returns the type of @p field for a message that has no source types. */
qb_source_type qb_infer_source_type(const qb_field *field);

/** Replaces `value->type`, the type of its source column, with the type of this value, and sets the
 * flags that follow from those. @p stored_as is from qb_cell_export(), or "no value". */
void qb_value_resolve_type(qb_value *value, qb_span stored_as);

#endif
