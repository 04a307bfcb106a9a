#include "format/csv_splitter.h"

#include <csv.h>

#include "base/arena.h"
#include "base/vector.h"

#define QUOTING_HINT "enclose the field in quotes, and double each quote inside it"

struct qb_csv_splitter {
    struct csv_parser parser;
    size_t max_record_size;
    size_t line_number;
    bool follows_cr; /* The last byte was a CR, so an LF starts no further line. */

    qb_csv_record record;
    size_t record_size; /* The bytes of `record` that have been consumed. */
    bool is_record_complete;
    qb_span_vector fields;        /* Of `record`, in `arena`. */
    QB_VECTOR(bool) quoted_flags; /* For each of `fields`. */
    bool has_quote;               /* The current field has a quote. */
    qb_arena arena;
    size_t field_line_number; /* Where the current field starts. */
    bool has_field;           /* on_field() was called after the last on_terminator(). */
};

qbr_status qb_csv_fail(qbr_error *error, size_t line_number, const char *hint, const char *format,
                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    qb_error_vset(error, QBR_CAUSE_OTHER, format, arguments);
    va_end(arguments);
    qb_error_add_prefix(error, "line %zu", line_number);
    qb_error_set_hint(error, "%s", hint);
    return qb_error_set_status(error, QBR_ITEM);
}

qb_csv_splitter *qb_csv_splitter_new(size_t max_record_size)
{
    qb_csv_splitter *splitter = malloc(sizeof *splitter);
    if (!splitter)
        return nullptr;
    *splitter = (qb_csv_splitter){
        .max_record_size = max_record_size, .line_number = 1, .is_record_complete = true};
    csv_init(&splitter->parser, CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    return splitter;
}

void qb_csv_splitter_free(qb_csv_splitter *splitter)
{
    if (!splitter)
        return;
    csv_free(&splitter->parser);
    QB_VECTOR_FREE(&splitter->fields);
    QB_VECTOR_FREE(&splitter->quoted_flags);
    qb_arena_free(&splitter->arena);
    free(splitter);
}

static int is_line_break(unsigned char byte)
{
    return byte == '\r' || byte == '\n';
}

static int is_line_break_or_delimiter(unsigned char byte)
{
    return is_line_break(byte) || byte == ',' || byte == ';' || byte == '\t' || byte == '|';
}

static int is_space(unsigned char byte)
{
    return byte == ' ';
}

static int match_no_byte([[maybe_unused]] unsigned char byte)
{
    return false;
}

/* libcsv has one delimiter, but any number of record terminators, and reports which one it found.
 * So QB_CSV_ANY_DELIMITER makes each possible delimiter a terminator. */
void qb_csv_splitter_set_syntax(qb_csv_splitter *splitter, char delimiter, bool trims_spaces)
{
    csv_set_delim(&splitter->parser, (unsigned char)delimiter);
    csv_set_term_func(&splitter->parser,
                      delimiter == QB_CSV_ANY_DELIMITER ? is_line_break_or_delimiter : nullptr);
    csv_set_space_func(&splitter->parser, trims_spaces ? is_space : match_no_byte);
}

static void on_field(void *text, size_t size, void *context)
{
    qb_csv_splitter *splitter = context;
    qb_span field = {text, size};
    if (text)
        field = qb_arena_copy(&splitter->arena, field);
    QB_VECTOR_ADD(&splitter->fields, field);
    QB_VECTOR_ADD(&splitter->quoted_flags, splitter->has_quote);
    splitter->has_quote = false;
    splitter->field_line_number = splitter->line_number;
    splitter->has_field = true;
}

static void on_terminator(int terminator, void *context)
{
    qb_csv_splitter *splitter = context;
    char *found_delimiters = splitter->record.found_delimiters;
    if (!splitter->has_field) /* libcsv reports no field between two terminators. */
        on_field(nullptr, 0, splitter);
    splitter->has_field = false;
    if (is_line_break((unsigned char)terminator))
        splitter->is_record_complete = true;
    else if (!found_delimiters[0])
        found_delimiters[0] = (char)terminator;
    else if (!found_delimiters[1] && found_delimiters[0] != terminator)
        found_delimiters[1] = (char)terminator;
}

static void begin_record(qb_csv_splitter *splitter)
{
    splitter->record = (qb_csv_record){.line_number = splitter->line_number};
    splitter->field_line_number = splitter->line_number;
    splitter->record_size = splitter->fields.count = splitter->quoted_flags.count = 0;
    splitter->is_record_complete = false;
    qb_arena_clear(&splitter->arena);
}

/* @p byte is the one at which libcsv stopped. */
static qbr_status fail_syntax(const qb_csv_splitter *splitter, char byte, qbr_error *error)
{
    const size_t field_number = splitter->fields.count + 1;
    if (splitter->field_line_number < splitter->line_number)
        return qb_csv_fail(error, splitter->field_line_number, QUOTING_HINT,
                           "field %zu has no closing quote, or has text after its closing quote "
                           "on line %zu",
                           field_number, splitter->line_number);
    return qb_csv_fail(error, splitter->line_number, QUOTING_HINT,
                       byte == '"' ? "field %zu contains a quote, but does not start with one"
                                   : "field %zu has text after its closing quote",
                       field_number);
}

static qbr_status check_limits(const qb_csv_splitter *splitter, qbr_error *error)
{
    const size_t line_number = splitter->record.line_number;
    if (splitter->fields.count > QB_CSV_MAX_FIELDS)
        return qb_csv_fail(error, line_number, "", "the record has more than %d fields",
                           QB_CSV_MAX_FIELDS);
    if (splitter->record_size > splitter->max_record_size)
        return qb_csv_fail(error, line_number,
                           line_number < splitter->line_number ? "is a closing quote missing?" : "",
                           "the record has more than %zu bytes", splitter->max_record_size);
    return QBR_OK;
}

/* Parses at most one physical line a call, so that `line_number` is current in the callbacks. Also
 * stops after a quote, since libcsv does not report which fields have one. */
qbr_status qb_csv_split(const qb_csv_record **out, qb_csv_splitter *splitter, qb_span *text,
                        qbr_error *error)
{
    *out = nullptr;
    if (splitter->is_record_complete && splitter->follows_cr && text->data[0] == '\n') {
        splitter->follows_cr = false;
        *text = qb_span_skip(*text, 1);
        return QBR_OK;
    }
    if (splitter->is_record_complete)
        begin_record(splitter);
    const size_t text_size = strcspn(text->data, "\r\n\"");
    const bool has_line_break = is_line_break((unsigned char)text->data[text_size]);
    if (text_size < text->size && text->data[text_size] == '\0')
        return qb_csv_fail(error, splitter->line_number,
                           "if the file is UTF-16 without a byte order mark, convert it with "
                           "\"iconv -f UTF-16LE -t UTF-8\"",
                           "the text has a NUL byte");
    const size_t size = qb_min(text_size + 1, text->size);
    splitter->record_size += size;
    /* libcsv grows its buffer by this amount, and a constant would take quadratic time. */
    csv_set_blk_size(&splitter->parser, splitter->record_size);
    const size_t parsed_size =
        csv_parse(&splitter->parser, text->data, size, on_field, on_terminator, splitter);
    if (parsed_size < size && csv_error(&splitter->parser) == CSV_EPARSE)
        return fail_syntax(splitter, text->data[parsed_size], error);
    if (parsed_size < size || splitter->fields.failed || splitter->quoted_flags.failed ||
        splitter->arena.failed)
        return qb_fail_memory(error);
    if (check_limits(splitter, error) != QBR_OK)
        return error->status;

    if (has_line_break && !(splitter->follows_cr && text->data[0] == '\n'))
        splitter->line_number++;
    splitter->follows_cr = text->data[text_size] == '\r';
    splitter->has_quote |= text->data[text_size] == '"';
    *text = qb_span_skip(*text, size);
    if (splitter->is_record_complete) {
        splitter->record.fields = splitter->fields.items;
        splitter->record.is_quoted = splitter->quoted_flags.items;
        splitter->record.field_count = splitter->fields.count;
        *out = &splitter->record;
    }
    return QBR_OK;
}

qbr_status qb_csv_splitter_finish(const qb_csv_splitter *splitter, qbr_error *error)
{
    if (splitter->is_record_complete)
        return QBR_OK;
    return qb_csv_fail(error, splitter->field_line_number, QUOTING_HINT,
                       "field %zu has no closing quote", splitter->fields.count + 1);
}

bool qb_csv_splitter_is_in_record(const qb_csv_splitter *splitter)
{
    return !splitter->is_record_complete;
}

size_t qb_csv_splitter_get_line_number(const qb_csv_splitter *splitter)
{
    return splitter->line_number;
}
