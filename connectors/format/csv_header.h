/* The column names of a CSV file, which turn a record into a JSON object. */
#ifndef QB_FORMAT_CSV_HEADER_H
#define QB_FORMAT_CSV_HEADER_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"
#include "format/csv_splitter.h"

/** A zeroed header is valid and has no names. */
typedef struct qb_csv_header {
    qb_span_vector names; /* One for each field, in `arena`. An unnamed column's name is empty. */
    qb_arena arena;
    size_t min_field_count; /* The number of fields without the trailing unnamed ones. */
    size_t line_number;
} qb_csv_header;

static inline bool qb_csv_is_blank(qb_span field)
{
    return field.size == 0 || qb_span_trim(field).size == 0;
}

/** Fills the zeroed @p header from @p record. Fails with QBR_ITEM if the names are invalid. */
qbr_status qb_csv_header_read(qb_csv_header *header, const qb_csv_record *record, qbr_error *error);

static inline bool qb_csv_header_matches(const qb_csv_header *header, const qb_csv_record *record)
{
    return record->field_count == header->names.count ||
           record->field_count == header->min_field_count;
}

/** Appends @p record to the empty buffer @p out, as an object of strings and nulls. Fails with
 * QBR_ITEM if the fields of @p record do not correspond to the names. */
qbr_status qb_csv_header_write_object(const qb_csv_header *header, const qb_csv_record *record,
                                      qb_buffer *out, qbr_error *error);

void qb_csv_header_free(qb_csv_header *header);

#endif
