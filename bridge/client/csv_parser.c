#include <qbridge/csv.h>

#include <stdio.h>

#include "client/csv_templates.h"
#include "format/csv_reader.h"
#include "format/source_type.h"
#include "message/message.h"
#include "node/node.h"

/* Locates the record of a message that a take dead-letters. */
#define LINE_HEADER "csv-line"

static_assert((int)QBR_CSV_SKIP_EMPTY_ROWS == QB_CSV_SKIP_EMPTY_ROWS &&
                  (int)QBR_CSV_SEND_EMPTY_ROWS == QB_CSV_SEND_EMPTY_ROWS,
              "the value is converted by a cast");

struct qbr_csv_parser {
    qbr_csv_options options;
    qbr_message *message;
    qb_csv_reader *reader;
    csv_templates templates;
    bool has_ended;
};

static qbr_status on_header(void *context, const qb_csv_header *header, qbr_error *error)
{
    qbr_csv_parser *parser = context;
    return csv_templates_parse(&parser->templates, parser->message, header, error);
}

static qbr_status on_object(void *context, const qb_csv_record *record, qb_span json,
                            qbr_error *error)
{
    qbr_csv_parser *parser = context;
    char line_number[24];
    if (csv_templates_apply(&parser->templates, record, parser->message, error) != QBR_OK)
        return error->status;
    snprintf(line_number, sizeof line_number, "%zu", record->line_number);
    qbr_message_set_header(parser->message, LINE_HEADER, line_number);
    qbr_message_set_body(parser->message, json.data, json.size);
    return parser->options.on_record(parser->options.context, parser->message, error);
}

qbr_status qbr_csv_parser_new(qbr_csv_parser **out, qbr_message *message,
                              const qbr_csv_options *options, qbr_error *error)
{
    qbr_csv_options resolved;
    *out = nullptr;
    if (read_options(&resolved, sizeof resolved, options, error) != QBR_OK)
        return error->status;
    if (!resolved.on_record)
        return qb_fail(error, QBR_USAGE, "qbr_csv_options.on_record is NULL");
    if ((unsigned)resolved.empty_rows > QBR_CSV_SEND_EMPTY_ROWS)
        return qb_fail(error, QBR_USAGE, "invalid qbr_csv_options.empty_rows: %d",
                       (int)resolved.empty_rows);
    qbr_csv_parser *parser = malloc(sizeof *parser);
    if (!parser)
        return qb_fail_memory(error);
    *parser = (qbr_csv_parser){.options = resolved, .message = message};
    const qb_csv_reader_options reader_options = {
        .delimiter = resolved.delimiter,
        .max_record_size =
            resolved.max_record_bytes ? resolved.max_record_bytes : QB_DEFAULT_BODY_LIMIT,
        .empty_rows = (qb_csv_empty_rows)resolved.empty_rows,
        .null_text = qb_span_from_text(resolved.null_text),
        .is_literal = resolved.literal,
        .on_header = on_header,
        .on_object = on_object,
        .context = parser};
    if (qb_csv_reader_new(&parser->reader, &reader_options, error) != QBR_OK) {
        free(parser);
        return error->status;
    }
    if (!*qbr_message_content_type(message))
        qbr_message_set_content_type(message, QB_JSON_TYPE);
    /* Without this header, a binary column decodes a string as base64, and a JSON column stores it
     * as a JSON string. */
    if (!qbr_message_header(message, QB_TYPES_HEADER))
        qbr_message_set_header(message, QB_TYPES_HEADER, "{}");
    *out = parser;
    return QBR_OK;
}

qbr_status qbr_csv_parser_feed(qbr_csv_parser *parser, const void *bytes, size_t size, bool at_eof,
                               qbr_error *error)
{
    if (parser->has_ended)
        return qb_fail(error, QBR_USAGE,
                       "cannot feed the CSV parser: an earlier call failed or set at_eof");
    const qbr_status status =
        qb_csv_reader_feed(parser->reader, (qb_span){bytes, size}, at_eof, error);
    parser->has_ended = at_eof || status != QBR_OK;
    return status;
}

void qbr_csv_parser_free(qbr_csv_parser *parser)
{
    if (!parser)
        return;
    csv_templates_free(&parser->templates);
    qb_csv_reader_free(parser->reader);
    free(parser);
}
