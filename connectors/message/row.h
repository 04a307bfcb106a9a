/* Rows as messages: one flat JSON object or XML element, keyed by column name. */
#ifndef QB_MESSAGE_ROW_H
#define QB_MESSAGE_ROW_H

#include "base/vector.h"
#include "format/conversion.h"
#include "message/document.h"

/** The prefix, before a column's name, of the header that distinguishes JSON null from SQL NULL. */
#define QB_JSON_NULL_HEADER "json-null."

/** The prefix of the header for a value that is not of its column's declared type. */
#define QB_STORED_AS_HEADER "stored-as."

/** The prefix of the header for SQLite's original text of a time: see qb_get_stored_time_text(). */
#define QB_STORED_TEXT_HEADER "stored-text."

/** Appends the last two of those headers for the field @p name, if @p cell needs them. @p stored_as
 * is from qb_cell_export(). */
void qb_add_storage_headers(qb_buffer *headers, qb_span name, const qb_column *column, qb_span cell,
                            const char *stored_as);

/** Converts rows to messages. Not thread-safe. */
typedef struct qb_row_writer qb_row_writer;

/** @p subject is a template such as "toys.{kind}", where "{{" and "}}" are literal braces.
 * @p columns must outlive the writer. Only the first @p body_column_count columns go into the body,
 * which is XML if @p root is set. */
qbr_status qb_row_writer_open(qb_row_writer **out, const qb_column *columns, size_t count,
                              size_t body_column_count, const char *subject, const char *root,
                              qbr_error *error);

/** What a row's message has besides its subject. Each member may be zero. */
typedef struct qb_row_properties {
    const char *group;          /* A template, like a subject. */
    const char *const *headers; /* "NAME=TEMPLATE", ending with nullptr. */
    const char *headers_column; /* Holds a JSON object. */
    bool has_column_body;       /* The body is the value of the first column. */
    const char *content_type;   /* Replaces the default, and must outlive the messages. */
} qb_row_properties;

qbr_status qb_row_writer_set_properties(qb_row_writer *writer, const qb_row_properties *properties,
                                        qbr_error *error);

/** Makes a row fail if the only copy of a column is in a template, and could not be recovered from
 * the message. Call after qb_row_writer_set_properties(). */
void qb_row_writer_forbid_loss(qb_row_writer *writer);

/** After qb_row_writer_forbid_loss(), whether each message has the value of the column at @p index.
 */
bool qb_row_writer_sends_column(const qb_row_writer *writer, size_t index);

/** Whether the subject, the group or a header names the column at @p index. */
bool qb_row_writer_has_template_column(const qb_row_writer *writer, size_t index);

/** Sets the body, subject, group, content type and headers of @p message, in @p arena or in
 * @p writer. */
qbr_status qb_row_write(qb_row_writer *writer, const qb_span *cells, qb_message *message,
                        qb_arena *arena, qbr_error *error);

void qb_row_writer_free(qb_row_writer *writer);

/** A field whose column has another name. */
typedef struct qb_field_alias {
    qb_span field;
    qb_span column;
} qb_field_alias;

/** A value for the column at index `column`, which is not a top-level field of the body. */
typedef struct qb_mapped_value {
    size_t column;
    qb_field field;
    qb_source_column source; /* With `is_declared`, the headers for `field.name` apply. */
    bool allows_rounding;
} qb_mapped_value;

/** Converts messages to rows. Set the first five members and zero the others. */
typedef struct qb_row_reader {
    const qb_column *columns;
    size_t count;
    bool ignores_unknown_keys;  /* A key with no column is not an error. */
    bool allows_rounding;       /* See qb_converter. */
    bool allows_missing_values; /* The caller checks the columns that have `is_required`. */

    const qb_field_alias *aliases; /* See qb_row_reader_set_aliases(). */
    size_t alias_count;
    bool ignores_alias_case;                  /* If no alias matches exactly. */
    QB_VECTOR(qb_mapped_value) mapped_values; /* Read together with the fields. */
    /* 1 + the index of the column that last refused a value, or 0. Only the caller resets this. */
    size_t failed_column_number;

    qb_document document;
    qb_field_vector type_entries; /* Of the header that has the source's types. */
    qb_converter converter;

    /* A cache of the last message's parsed headers. Consecutive messages usually have equal
     * headers. */
    qb_buffer headers;
    QB_VECTOR(qb_source_column)
    source_types; /* A qb_source_column for each column, or empty if nothing is cached. */
    bool has_types;
    bool has_value_headers; /* Some header has a per-column prefix, such as QB_STORED_AS_HEADER. */
} qb_row_reader;

/** Replaces the columns of @p reader, and invalidates its cached source types. */
void qb_row_reader_set_columns(qb_row_reader *reader, const qb_column *columns, size_t count);

/** @p aliases must outlive its use by @p reader. */
void qb_row_reader_set_aliases(qb_row_reader *reader, const qb_field_alias *aliases, size_t count);

/** Returns the index of the column that receives @p field, or `reader->count`. */
size_t qb_row_reader_find_column(const qb_row_reader *reader, qb_span field);

/** Sets an element of @p cells and of @p has_value for each column. A column without a value takes
 * its default. @p has_value is always false for a generated column, whose cell is the value that
 * the table must compute, if any. */
qbr_status qb_row_read(qb_row_reader *reader, const qb_message *message, qb_span *cells,
                       bool *has_value, qb_arena *arena, qbr_error *error);

/** Fails with QBR_ITEM, for a message that has no value for the required @p column. */
qbr_status qb_fail_missing_value(const qb_column *column, qbr_error *error);

/** Like qb_row_read(), for a body that has been parsed into @p fields. */
qbr_status qb_row_read_fields(qb_row_reader *reader, qb_field_list fields, qb_span headers,
                              qb_span *cells, bool *has_value, qb_arena *arena, qbr_error *error);

void qb_row_reader_free(qb_row_reader *reader);

/** Returns the index of the column called @p name, or else of the only case-insensitive match, or
 * else @p count. */
size_t qb_column_find(const qb_column *columns, size_t count, qb_span name);

#endif
