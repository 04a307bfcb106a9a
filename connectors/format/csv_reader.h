/* Converts a CSV file to JSON objects, one for each record, keyed by the names in its header. The
 * input arrives in chunks of any size, and memory use is bounded by the size of a record. */
#ifndef QB_FORMAT_CSV_READER_H
#define QB_FORMAT_CSV_READER_H

#include "format/csv_header.h"

/** The treatment of a record whose fields are all empty. */
typedef enum qb_csv_empty_rows {
    QB_CSV_REFUSE_EMPTY_ROWS,
    QB_CSV_SKIP_EMPTY_ROWS,
    QB_CSV_SEND_EMPTY_ROWS
} qb_csv_empty_rows;

typedef struct qb_csv_reader_options {
    char delimiter; /* 0 to take the delimiter from the header. */
    size_t max_record_size;
    qb_csv_empty_rows empty_rows;
    qb_span null_text; /* The unquoted field that is null, or "no value" for the empty one. */
    bool is_literal;   /* Omits the checks of csv_ambiguity.h. */
    /** May be nullptr. @p header is valid until the reader is freed. */
    qbr_status (*on_header)(void *context, const qb_csv_header *header, qbr_error *error);
    /** A failure stops the reader. If its status is QBR_ITEM, its message gains the line number. */
    qbr_status (*on_object)(void *context, const qb_csv_record *record, qb_span json,
                            qbr_error *error);
    void *context;
} qb_csv_reader_options;

typedef struct qb_csv_reader qb_csv_reader;

qbr_status qb_csv_reader_new(qb_csv_reader **out, const qb_csv_reader_options *options,
                             qbr_error *error);
void qb_csv_reader_free(qb_csv_reader *reader);

/** Reads the next chunk of the file, or the last one if @p at_eof is set. Fails with QBR_ITEM if
 * the file is invalid. After a failure or the last chunk, @p reader can only be freed. */
qbr_status qb_csv_reader_feed(qb_csv_reader *reader, qb_span input, bool at_eof, qbr_error *error);

#endif
