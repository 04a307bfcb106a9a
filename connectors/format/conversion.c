#include "format/conversion.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/utf8.h"
#include "format/binary.h"
#include "format/fit.h"
#include "format/json.h"
#include "format/number.h"

enum {
    MAX_INTEGER_BITS = 64
};

typedef enum target_class {
    TO_TEXT,
    TO_NUMBER,
    TO_BOOLEAN,
    TO_BINARY,
    TO_BITS,
    TO_BIT_FIELD,
    TO_JSON,
    TO_TIME,
    TO_LITERAL,
    TARGET_CLASS_COUNT
} target_class;

/** Replaces `self->text` with its representation in the column. Returns nullptr or an error
 * text. */
typedef const char *step_fn(qb_converter *self);

static const char *use_decoded(qb_converter *self)
{
    self->text = qb_buffer_get_span(&self->decoded);
    return nullptr;
}

static const char *copy_text(qb_converter *self)
{
    (void)self;
    return nullptr;
}

/* A char(n) pads its text. */
static const char *trim_padding(qb_converter *self)
{
    while (self->text.size > 0 && self->text.data[self->text.size - 1] == ' ')
        self->text.size--;
    return nullptr;
}

static const char *copy_json(qb_converter *self)
{
    const qb_field *field = self->value->field;
    self->text = field->json;
    if (field->type != QB_FIELD_UNTYPED)
        return nullptr;
    qb_json_add_string(&self->decoded, field->text); /* Validated by the XML parser. */
    return use_decoded(self);
}

static const char *parse_json(qb_converter *self)
{
    return qb_json_is_valid(self->text) ? nullptr : "is text that is not JSON";
}

static const char *copy_bytes(qb_converter *self)
{
    if (self->column->is_opaque)
        return "is not binary, which the column needs";
    return self->value->type == QB_FROM_JSON ? copy_json(self) : nullptr;
}

static const char *decode_base64(qb_converter *self)
{
    return qb_base64_decode(&self->decoded, self->text) ? use_decoded(self) : "is not base64";
}

static const char *decode_text(qb_converter *self)
{
    const char *error_text = decode_base64(self);
    if (!error_text && !qb_utf8_is_valid(self->text))
        return "is binary, and its bytes are not UTF-8 text";
    return error_text;
}

static const char *decode_json(qb_converter *self)
{
    const char *error_text = decode_text(self);
    return error_text ? error_text : parse_json(self);
}

static const char *format_digit(qb_converter *self)
{
    self->text = qb_span_from_text(qb_span_equal_text(self->text, "true") ? "1" : "0");
    return nullptr;
}

/* "101" is 101 to an integer column, and 5 to a bit string. */
static const char *check_radix(qb_converter *self)
{
    return self->text.size > 1 && qb_is_bit_string(self->text)
               ? "is ambiguous: its digits could be binary or decimal"
               : nullptr;
}

static const char *parse_bits(qb_converter *self)
{
    uint64_t number = 0;
    if (self->text.size == 0 || !qb_is_bit_string(self->text))
        return "is not a bit string with a numeric value";
    for (size_t i = 0; i < self->text.size; i++) {
        if (number > UINT64_MAX / 2)
            return "is a bit string of more than 64 significant bits";
        number = 2 * number + (uint64_t)(self->text.data[i] - '0');
    }
    qb_buffer_printf(&self->decoded, "%" PRIu64, number);
    return use_decoded(self);
}

static const char *format_bits(qb_converter *self)
{
    uint64_t number = 0;
    if (!self->value->is_declared && check_radix(self))
        return check_radix(self);
    if (!qb_number_to_unsigned(self->text, &number))
        return "is not a whole number from 0 to 2^64 - 1";
    size_t bit_count = self->column->has_fixed_width ? self->column->width : 1;
    while (bit_count < MAX_INTEGER_BITS && number >> bit_count != 0)
        bit_count++;
    while (bit_count-- > 0) {
        const bool is_set = bit_count < MAX_INTEGER_BITS && (number >> bit_count & 1) != 0;
        qb_buffer_add_char(&self->decoded, is_set ? '1' : '0');
    }
    return use_decoded(self);
}

static step_fn unwrap_json;

/* clang-format off */
/* A null entry is a pair of types that have no values in common. */
static step_fn *const CONVERSIONS[QB_SOURCE_TYPE_COUNT][TARGET_CLASS_COUNT] = {
    /*                   text         number        boolean       binary         bits          bit field     JSON         time          literal */
    [QB_FROM_STRING]  = {copy_text,   copy_text,    copy_text,    decode_base64, copy_text,    check_radix,  copy_json,   copy_text,    copy_text},
    [QB_FROM_TEXT]    = {copy_text,   trim_padding, trim_padding, copy_bytes,    trim_padding, check_radix,  parse_json,  trim_padding, copy_text},
    [QB_FROM_NUMBER]  = {copy_text,   copy_text,    copy_text,    nullptr,       format_bits,  copy_text,    parse_json,  nullptr,      copy_text},
    [QB_FROM_BOOLEAN] = {copy_text,   format_digit, copy_text,    nullptr,       format_digit, format_digit, parse_json,  nullptr,      nullptr},
    [QB_FROM_BINARY]  = {decode_text, nullptr,      nullptr,      decode_base64, nullptr,      nullptr,      decode_json, nullptr,      nullptr},
    [QB_FROM_BITS]    = {copy_text,   parse_bits,   parse_bits,   nullptr,       copy_text,    parse_bits,   copy_json,   nullptr,      nullptr},
    [QB_FROM_JSON]    = {copy_json,   unwrap_json,  unwrap_json,  copy_bytes,    unwrap_json,  unwrap_json,  copy_json,   unwrap_json,  unwrap_json},
    [QB_FROM_TIME]    = {copy_text,   nullptr,      nullptr,      copy_bytes,    nullptr,      nullptr,      copy_json,   copy_text,    copy_text},
    [QB_FROM_LITERAL] = {copy_text,   copy_text,    nullptr,      copy_bytes,    nullptr,      nullptr,      copy_json,   copy_text,    copy_text},
};

static const char *const TYPE_MISMATCHES[QB_SOURCE_TYPE_COUNT] = {
    [QB_FROM_NUMBER]  = "is a number, which the column's type cannot hold",
    [QB_FROM_BOOLEAN] = "is a boolean, which the column's type cannot hold",
    [QB_FROM_BINARY]  = "is binary, which the column's type cannot hold",
    [QB_FROM_BITS]    = "is a bit string, which the column's type cannot hold",
    [QB_FROM_TIME]    = "is a date or time, which the column's type cannot hold",
    [QB_FROM_LITERAL] = "is of a database type that the column's type cannot hold",
};

static const target_class CLASS_OF_KIND[QB_KIND_COUNT] = {
    [QB_INTEGER] = TO_NUMBER, [QB_DECIMAL] = TO_NUMBER, [QB_FLOAT] = TO_NUMBER,
    [QB_DOUBLE] = TO_NUMBER, [QB_SINGLE] = TO_NUMBER,
    [QB_BOOLEAN] = TO_BOOLEAN, [QB_BINARY] = TO_BINARY, [QB_HEX] = TO_BINARY,
    [QB_BITS] = TO_BITS, [QB_JSON] = TO_JSON,
    [QB_DATE] = TO_TIME, [QB_TIME] = TO_TIME, [QB_TIMESTAMP] = TO_TIME, [QB_ZONED] = TO_TIME,
    [QB_LITERAL] = TO_LITERAL, [QB_ARRAY] = TO_LITERAL, [QB_ZONED_LIST] = TO_LITERAL,
};
/* clang-format on */

static step_fn *find_step(qb_source_type type, const qb_column *column)
{
    return CONVERSIONS[type][column->is_bit_field ? TO_BIT_FIELD : CLASS_OF_KIND[column->kind]];
}

bool qb_has_conversion(qb_source_type type, const qb_column *column)
{
    return column->kind == QB_ANY || find_step(type, column) != nullptr;
}

static const char *run_step(qb_converter *self, qb_source_type type)
{
    step_fn *step = find_step(type, self->column);
    return step ? step(self) : TYPE_MISMATCHES[type];
}

/* A JSON scalar converts like a field of the same type. */
static const char *unwrap_json(qb_converter *self)
{
    const qb_field *field = self->value->field;
    if (field->type == QB_FIELD_NULL)
        return "is JSON null, which the column's type cannot hold";
    if (field->type != QB_FIELD_NESTED)
        return run_step(self, qb_infer_source_type(field));
    if (self->column->syntax == QB_SYNTAX_ARRAY)
        return qb_convert_json_to_literal(self);
    return CLASS_OF_KIND[self->column->kind] == TO_LITERAL
               ? nullptr
               : "is a JSON object or array, which the column's type cannot hold";
}

qb_source_type qb_infer_source_type(const qb_field *field)
{
    switch (field->type) {
    case QB_FIELD_NUMBER:
        return QB_FROM_NUMBER;
    case QB_FIELD_BOOLEAN:
        return QB_FROM_BOOLEAN;
    case QB_FIELD_NESTED:
    case QB_FIELD_NULL:
        return QB_FROM_JSON;
    default:
        return QB_FROM_STRING;
    }
}

void qb_value_resolve_type(qb_value *value, qb_span stored_as)
{
    value->has_undeclared_type = stored_as.data != nullptr;
    value->is_mixed = value->type == QB_FROM_ANY;
    value->is_bit_array = value->type == QB_FROM_BIT_ARRAY;
    value->is_number_array = value->type == QB_FROM_NUMBER_ARRAY;
    if (value->is_bit_array || value->is_number_array)
        value->type = QB_FROM_LITERAL;
    if (stored_as.data && qb_span_equal_text(stored_as, "blob"))
        value->type = QB_FROM_BINARY;
    else if (stored_as.data && qb_span_equal_text(stored_as, "number"))
        value->type = QB_FROM_NUMBER;
    else if (value->has_undeclared_type || value->is_mixed)
        value->type = QB_FROM_TEXT;
    const qb_source_type inferred_type = qb_infer_source_type(value->field);
    if (value->type != QB_FROM_JSON && inferred_type != QB_FROM_STRING)
        value->type = inferred_type;
}

static bool is_bytea_literal(qb_span text)
{
    size_t size = 2;
    while (size < text.size && isxdigit((unsigned char)text.data[size]))
        size++;
    return qb_span_starts_with(text, "\\x") && size == text.size && size % 2 == 0;
}

const char *qb_convert_value(qb_converter *converter, const qb_column *column,
                             const qb_value *value)
{
    converter->column = column;
    converter->value = value;
    converter->text = value->field->text;
    converter->decoded.size = converter->adjusted.size = 0;
    if (value->is_bit_array && column->is_number_array && qb_span_contains(converter->text, '1'))
        return "is an array of bit strings, which the column would read as decimal numbers";
    if (value->is_number_array && column->is_bit_array && qb_span_contains(converter->text, '1'))
        return "is an array of numbers, and the column would read its digits as bits";
    if (value->type == QB_FROM_TEXT && qb_get_source_type(column) == QB_FROM_BINARY &&
        !column->is_in_replica && is_bytea_literal(converter->text))
        return "could be text, or PostgreSQL's hexadecimal form of bytes";
    const bool may_be_epoch =
        value->type == QB_FROM_NUMBER ? column->accepts_epoch : column->accepts_epoch_text;
    const char *error_text =
        may_be_epoch && qb_convert_epoch(converter) ? nullptr : run_step(converter, value->type);
    if (!error_text)
        error_text = qb_fit_value(converter);
    if (!error_text && column->selects_row)
        error_text = qb_check_float_key(converter);
    if (!error_text && column->is_replica_key)
        error_text = qb_check_replica_key(converter);
    if (!error_text && column->is_in_replica && value->type == QB_FROM_TEXT)
        error_text = qb_check_replica_number(converter);
    return error_text;
}

qbr_status qb_convert_to_cell(qb_converter *converter, const qb_column *column,
                              const qb_value *value, qb_span *cell, qbr_error *error)
{
    const char *tag = "";
    const char *error_text = column->is_dynamic ? qb_convert_dynamic(converter, column, value, &tag)
                                                : qb_convert_value(converter, column, value);
    *cell = converter->text;
    const bool is_buffered =
        cell->data == converter->decoded.data || cell->data == converter->adjusted.data;
    if (!error_text && (*tag || is_buffered))
        *cell = qb_arena_join(converter->arena, qb_span_from_text(tag), *cell);
    if (qb_converter_has_failed(converter))
        return qb_fail_memory(error);
    if (!error_text)
        return QBR_OK;
    return qb_fail(error, QBR_ITEM, "the value for column \"%.*s\" %s: %.*s",
                   QB_SPAN_ARGS(column->name), error_text, QB_SPAN_ARGS(value->field->json));
}
