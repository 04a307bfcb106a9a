#include "format/csv_reader.h"

#include "format/csv_ambiguity.h"
#include "format/text_decoder.h"

enum {
    MAX_DECODE_SIZE = 64 << 10 /* Also bounds how far the splitter can read past its limits. */
};

struct qb_csv_reader {
    qb_csv_reader_options options;
    char delimiter; /* From the options or a "sep=" line, or 0. */
    qb_text_decoder decoder;
    qb_buffer text;
    qb_csv_splitter *splitter;
    qb_csv_header header;
    qb_csv_ambiguity_checker checker;
    size_t empty_line_number; /* Of the first empty record that is to be refused, or 0. */
    qb_buffer json;
};

static bool is_valid_delimiter(char delimiter)
{
    return delimiter == '\t' || (delimiter > ' ' && delimiter <= '~' && delimiter != '"');
}

qbr_status qb_csv_reader_new(qb_csv_reader **out, const qb_csv_reader_options *options,
                             qbr_error *error)
{
    *out = nullptr;
    if (options->delimiter && !is_valid_delimiter(options->delimiter))
        return qb_fail(error, QBR_USAGE,
                       "invalid delimiter 0x%02X: expected a tab, or a visible ASCII character "
                       "other than a quote",
                       (unsigned char)options->delimiter);
    qb_csv_reader *reader = malloc(sizeof *reader);
    qb_csv_splitter *splitter = reader ? qb_csv_splitter_new(options->max_record_size) : nullptr;
    if (!splitter) {
        free(reader);
        return qb_fail_memory(error);
    }
    *reader =
        (qb_csv_reader){.options = *options, .delimiter = options->delimiter, .splitter = splitter};
    qb_csv_splitter_set_syntax(splitter, reader->delimiter, true);
    *out = reader;
    return QBR_OK;
}

void qb_csv_reader_free(qb_csv_reader *reader)
{
    if (!reader)
        return;
    qb_text_decoder_free(&reader->decoder);
    qb_buffer_free(&reader->text);
    qb_csv_splitter_free(reader->splitter);
    qb_csv_header_free(&reader->header);
    qb_csv_ambiguity_checker_free(&reader->checker);
    qb_buffer_free(&reader->json);
    free(reader);
}

/* Returns the text of @p delimiter for an error message. */
static qb_span describe_delimiter(const char *delimiter)
{
    return *delimiter == '\t' ? qb_span_from_text("\\t") : (qb_span){delimiter, 1};
}

/* Whether the fields of @p record from @p first_index are all empty or white space. */
static bool has_only_blank_fields(const qb_csv_record *record, size_t first_index)
{
    for (size_t i = first_index; i < record->field_count; i++)
        if (!qb_csv_is_blank(record->fields[i]))
            return false;
    return true;
}

/* Returns the delimiter that Excel's line "sep=;" declares, or 0 if @p record is no such line.
 * @p delimiter is the one at which @p record was split. */
static char find_declared_delimiter(const qb_csv_record *record, char delimiter)
{
    const qb_span keyword = qb_span_from_text("sep=");
    const qb_span field = record->fields[0];
    if (!qb_span_equal_fold((qb_span){field.data, qb_min(field.size, keyword.size)}, keyword) ||
        !has_only_blank_fields(record, 1))
        return 0;
    if (field.size == keyword.size && record->field_count > 1)
        return delimiter;
    if (field.size == keyword.size + 1 && is_valid_delimiter(field.data[keyword.size]))
        return field.data[keyword.size];
    return 0;
}

/* Handles a record that no header precedes: a blank row, a "sep=" line or the header. */
static qbr_status read_leading_record(qb_csv_reader *reader, const qb_csv_record *record,
                                      qbr_error *error)
{
    const char *found = record->found_delimiters;
    if (has_only_blank_fields(record, 0))
        return QBR_OK;
    if (found[1])
        return qb_csv_fail(error, record->line_number, "specify the delimiter with --delimiter",
                           "the delimiter is ambiguous: the header has both '%.*s' and '%.*s'",
                           QB_SPAN_ARGS(describe_delimiter(&found[0])),
                           QB_SPAN_ARGS(describe_delimiter(&found[1])));
    char delimiter = reader->delimiter;
    if (!delimiter)
        delimiter = found[0];
    const char declared = find_declared_delimiter(record, delimiter);
    if (!declared) {
        qb_csv_splitter_set_syntax(reader->splitter, delimiter, false);
        const qb_csv_reader_options *options = &reader->options;
        reader->checker.delimiter = delimiter;
        reader->checker.has_null_text = options->null_text.data;
        const qbr_status status = qb_csv_header_read(&reader->header, record, error);
        return status == QBR_OK && options->on_header
                   ? options->on_header(options->context, &reader->header, error)
                   : status;
    }
    if (reader->delimiter && reader->delimiter != declared)
        return qb_csv_fail(error, record->line_number, "",
                           "\"sep=\" declares the delimiter '%.*s', but '%.*s' was specified",
                           QB_SPAN_ARGS(describe_delimiter(&declared)),
                           QB_SPAN_ARGS(describe_delimiter(&reader->delimiter)));
    reader->delimiter = declared;
    qb_csv_splitter_set_syntax(reader->splitter, declared, true);
    return QBR_OK;
}

/* Whether @p record is a blank line or has only empty fields. A line of spaces is a value only
 * in a file of one column. */
static bool is_empty_row(const qb_csv_reader *reader, const qb_csv_record *record)
{
    if (record->field_count == 1 && reader->header.names.count > 1)
        return qb_csv_is_blank(record->fields[0]);
    for (size_t i = 0; i < record->field_count; i++)
        if (record->fields[i].size > 0)
            return false;
    return true;
}

/* Called after the next record, whose error says more if the empty one follows a title. */
static qbr_status check_no_empty_row(const qb_csv_reader *reader, qbr_error *error)
{
    return reader->empty_line_number == 0
               ? QBR_OK
               : qb_csv_fail(error, reader->empty_line_number,
                             "specify --empty-rows skip, or --empty-rows send",
                             "every field is empty, which could be a blank row of a spreadsheet "
                             "or a row of NULLs");
}

static void apply_null_text(const qb_csv_record *record, qb_span null_text)
{
    for (size_t i = 0; i < record->field_count; i++) {
        qb_span *field = &record->fields[i];
        if (!record->is_quoted[i] && qb_span_equal(*field, null_text))
            *field = (qb_span){0};
        else if (!field->data)
            *field = qb_span_from_text("");
    }
}

static qbr_status read_record(qb_csv_reader *reader, const qb_csv_record *record, qbr_error *error)
{
    if (reader->header.names.count == 0)
        return read_leading_record(reader, record, error);
    if (!record->found_delimiters[0] && is_empty_row(reader, record)) {
        const qb_csv_empty_rows empty_rows = reader->options.empty_rows;
        if (!qb_csv_header_matches(&reader->header, record))
            return QBR_OK;
        if (empty_rows == QB_CSV_REFUSE_EMPTY_ROWS && reader->empty_line_number == 0)
            reader->empty_line_number = record->line_number;
        if (empty_rows != QB_CSV_SEND_EMPTY_ROWS)
            return QBR_OK;
    }
    /* After a header of one field the delimiter is still unknown, and that header may be a
     * title. */
    if (record->found_delimiters[0])
        return qb_csv_fail(error, record->line_number,
                           "delete any title above the header; if the file has one column, "
                           "specify a --delimiter that its values do not contain",
                           "the record has an unquoted '%.*s', but the header on line %zu has only "
                           "one field",
                           QB_SPAN_ARGS(describe_delimiter(&record->found_delimiters[0])),
                           reader->header.line_number);
    if (reader->options.null_text.data)
        apply_null_text(record, reader->options.null_text);
    reader->json.size = 0;
    if (qb_csv_header_write_object(&reader->header, record, &reader->json, error) != QBR_OK ||
        check_no_empty_row(reader, error) != QBR_OK ||
        (!reader->options.is_literal &&
         qb_csv_check_record(&reader->checker, record, error) != QBR_OK))
        return error->status;
    const qbr_status status = reader->options.on_object(reader->options.context, record,
                                                        qb_buffer_get_span(&reader->json), error);
    if (status == QBR_ITEM)
        qb_error_add_prefix(error, "line %zu", record->line_number);
    return status;
}

/* A NUL must follow @p text. */
static qbr_status read_text(qb_csv_reader *reader, qb_span text, qbr_error *error)
{
    while (text.size > 0) {
        const qb_csv_record *record = nullptr;
        if (qb_csv_split(&record, reader->splitter, &text, error) != QBR_OK ||
            (record && read_record(reader, record, error) != QBR_OK))
            return error->status;
    }
    return QBR_OK;
}

/* The text before an invalid byte is read first, which advances the splitter to the byte's line. */
static qbr_status read_chunk(qb_csv_reader *reader, qb_span chunk, bool at_eof, qbr_error *error)
{
    qbr_error decoding_error;
    reader->text.size = 0;
    const qbr_status status =
        qb_text_decode(&reader->decoder, chunk, at_eof, &reader->text, &decoding_error);
    const qb_span text = {qb_buffer_get_text(&reader->text), reader->text.size};
    if (reader->text.failed)
        return qb_fail_memory(error);
    reader->checker.has_csv_syntax |= qb_span_contains(text, '\r');
    if (read_text(reader, text, error) != QBR_OK)
        return error->status;
    if (status != QBR_OK)
        *error = decoding_error;
    if (status == QBR_ITEM)
        qb_error_add_prefix(error, "line %zu", qb_csv_splitter_get_line_number(reader->splitter));
    return status;
}

qbr_status qb_csv_reader_feed(qb_csv_reader *reader, qb_span input, bool at_eof, qbr_error *error)
{
    for (; input.size > MAX_DECODE_SIZE; input = qb_span_skip(input, MAX_DECODE_SIZE))
        if (read_chunk(reader, (qb_span){input.data, MAX_DECODE_SIZE}, false, error) != QBR_OK)
            return error->status;
    const qbr_status status = read_chunk(reader, input, at_eof, error);
    if (status != QBR_OK || !at_eof)
        return status;
    /* The last line may have no line break. */
    if ((qb_csv_splitter_is_in_record(reader->splitter) &&
         read_text(reader, qb_span_from_text("\n"), error) != QBR_OK) ||
        qb_csv_splitter_finish(reader->splitter, error) != QBR_OK)
        return error->status;
    if (reader->header.names.count == 0)
        return qb_csv_fail(error, 1, "", "the input is empty: expected a header of column names");
    return check_no_empty_row(reader, error) == QBR_OK ? qb_csv_check_file(&reader->checker, error)
                                                       : error->status;
}
