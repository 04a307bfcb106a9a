/** @file
 * Converts a CSV file to messages, one for each record. A body is a flat JSON object, keyed by the
 * names in the file's header. Its values are strings, or null for an unquoted empty field.
 * docs/csv.md describes the accepted input. One thread may use a parser at a time.
 */
#ifndef QBRIDGE_CSV_H
#define QBRIDGE_CSV_H

#include <qbridge/message.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_csv_parser qbr_csv_parser;

/** What to do with a record whose fields are all empty. A spreadsheet writes one for a blank row,
 * and a database for a row of NULLs. */
typedef enum qbr_csv_empty_rows {
    QBR_CSV_REFUSE_EMPTY_ROWS,
    QBR_CSV_SKIP_EMPTY_ROWS,
    QBR_CSV_SEND_EMPTY_ROWS
} qbr_csv_empty_rows;

typedef struct qbr_csv_options {
    size_t size;
    /** A tab, or a visible ASCII character other than a quote. The default is the header's. */
    char delimiter;
    /** The limit for a record, in bytes of UTF-8. The default is 16 MiB. */
    size_t max_record_bytes;
    /** Required. Called for each record, which is the body of @p message. A later record may be
     * invalid, so send in one transaction, and commit after the last qbr_csv_parser_feed(). A
     * failure stops the parser; with QBR_ITEM, @p error gains the record's line number. */
    qbr_status (*on_record)(void *context, qbr_message *message, qbr_error *error);
    void *context;
    qbr_csv_empty_rows empty_rows;
    /** The unquoted field that is null, such as "NULL". An empty field is then an empty string.
     * Must outlive the parser. */
    const char *null_text;
    /** Accept as text a value that may be a spelling of NULL, have backslash escapes, or have a
     * thousands separator. */
    bool literal;
} qbr_csv_options;

#define QBR_CSV_OPTIONS_INIT {.size = sizeof(qbr_csv_options)}

/** Creates a parser that stores each record in @p message, which must outlive the parser. Sets the
 * content type "application/json" and the header "source-types-v1", which makes a take read each
 * value as text, unless @p message already has them. The header "csv-line" is the record's line
 * number. In the subject, the group and any other header, "{name}" stands for the record's field.
 */
QBR_API qbr_status qbr_csv_parser_new(qbr_csv_parser **out, qbr_message *message,
                                      const qbr_csv_options *options, qbr_error *error);

/**
 * Parses the next @p size bytes of the file, which may end anywhere. Set @p at_eof in the last
 * call, where @p size may be 0.
 *
 * @return QBR_ITEM, with the line number and the cause, if the file is invalid. QBR_USAGE if an
 *         earlier call failed or set @p at_eof.
 */
QBR_API qbr_status qbr_csv_parser_feed(qbr_csv_parser *parser, const void *bytes, size_t size,
                                       bool at_eof, qbr_error *error);

QBR_API void qbr_csv_parser_free(qbr_csv_parser *parser);

#ifdef __cplusplus
}
#endif

#endif
