/* Splits CSV text into records and fields, with libcsv in strict mode, and counts physical lines.
 * CR, LF and CRLF each end a line. */
#ifndef QB_FORMAT_CSV_SPLITTER_H
#define QB_FORMAT_CSV_SPLITTER_H

#include "base/error.h"
#include "base/span.h"

enum {
    /** In place of a delimiter: a comma, a semicolon, a tab and a vertical bar each end a field. */
    QB_CSV_ANY_DELIMITER = '\0',
    /** The width of a worksheet, which a spreadsheet may save with all of its empty columns. */
    QB_CSV_MAX_FIELDS = 16384
};

typedef struct qb_csv_record {
    qb_span *fields;       /* An unquoted empty field has no value. A blank line has one field. */
    const bool *is_quoted; /* For each field. */
    size_t field_count;
    size_t line_number; /* Of the record's first line. */
    /* With QB_CSV_ANY_DELIMITER, the record's first two distinct delimiters, or else 0. */
    char found_delimiters[2];
} qb_csv_record;

typedef struct qb_csv_splitter qb_csv_splitter;

/** Returns nullptr if memory allocation fails. Call qb_csv_splitter_set_syntax() next. */
qb_csv_splitter *qb_csv_splitter_new(size_t max_record_size);
void qb_csv_splitter_free(qb_csv_splitter *splitter);

/** Applies from the next record. @p trims_spaces drops the spaces outside a field's text or its
 * quotes. */
void qb_csv_splitter_set_syntax(qb_csv_splitter *splitter, char delimiter, bool trims_spaces);

/** Consumes at most one line of @p text, which must be non-empty and followed by a NUL. Sets @p
 * *out to the record that this line completes, which is valid until the next call, or else to
 * nullptr. Fails with QBR_ITEM and the line number if the text is invalid. */
qbr_status qb_csv_split(const qb_csv_record **out, qb_csv_splitter *splitter, qb_span *text,
                        qbr_error *error);

/** Whether the text so far ends inside a record. */
bool qb_csv_splitter_is_in_record(const qb_csv_splitter *splitter);

/** Fails if a quoted field is open. The text must have ended with a line break. */
qbr_status qb_csv_splitter_finish(const qb_csv_splitter *splitter, qbr_error *error);

/** Returns the number of the line that has the next byte of the text. */
size_t qb_csv_splitter_get_line_number(const qb_csv_splitter *splitter);

/** Fails with QBR_ITEM, and a message that starts with @p line_number. */
qbr_status qb_csv_fail(qbr_error *error, size_t line_number, const char *hint, const char *format,
                       ...) QB_PRINTF(4, 5);

#endif
