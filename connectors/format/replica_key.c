/* Checks the key of a replica. If its type differs from the source's, a conversion that preserves
 * each value can still merge two rows, such as "7" and "7.0". Of the values that convert to the
 * same key, only the canonical form is accepted. So is text for any numeric column of a replica. */
#include "format/fit.h"

#include <float.h>
#include <math.h>

#include "format/conversion.h"
#include "format/id.h"
#include "format/number.h"

static const char NOT_CANONICAL[] =
    "is not the canonical spelling for the type of the replica's key, so two rows could be merged "
    "(if the source spells all its keys alike, use --allow-loss)";
#define OTHER_TYPE                                                                                 \
    "has another type in its source than in the replica's key, so two rows could be merged"

static bool is_numeric_kind(qb_kind kind)
{
    return kind == QB_INTEGER || kind == QB_DECIMAL || kind == QB_FLOAT || kind == QB_DOUBLE ||
           kind == QB_SINGLE;
}

static bool is_canonical_number(qb_span text)
{
    qb_number number;
    if (!qb_number_parse(&number, text))
        return qb_span_equal_text(text, "Infinity") || qb_span_equal_text(text, "-Infinity") ||
               qb_span_equal_text(text, "NaN");
    const qb_span digits = qb_span_skip(text, number.is_negative ? 1 : 0);
    const size_t fraction_size = number.fraction.data ? 1 + number.fraction.size : 0;
    if (number.fraction.data && (fraction_size == 1 || text.data[text.size - 1] == '0'))
        return false;
    return digits.size == qb_max(1, number.integer_part.size) + fraction_size &&
           digits.data[0] != '+' && number.exponent.size == 0 && !qb_span_equal_text(text, "-0");
}

static bool is_canonical_uuid(qb_span text)
{
    char uuid_text[QB_ID_TEXT_SIZE] = "";
    qb_id uuid;
    if (text.size != QB_ID_TEXT_SIZE - 1)
        return false;
    memcpy(uuid_text, text.data, text.size);
    if (!qb_id_parse(&uuid, uuid_text))
        return false;
    qb_id_format(&uuid, uuid_text);
    return qb_span_equal_text(text, uuid_text);
}

/* Whether exporting the converted cell reproduces the text of the original field. */
static bool exports_unchanged(const qb_converter *converter)
{
    qb_buffer scratch = {0};
    qb_field exported;
    qb_value_export(converter->column, converter->text, &exported, &scratch);
    const bool is_same = qb_span_equal(exported.text, converter->value->field->text);
    converter->arena->failed |= scratch.failed;
    qb_buffer_free(&scratch);
    return is_same;
}

/* A SET stores its members once each, in the order of its labels. */
static bool is_canonical_set(const qb_column *column, qb_span text)
{
    qb_span remaining = text.size > 0 ? text : (qb_span){nullptr, 0};
    for (size_t i = 0; i < column->label_count && remaining.data; i++) {
        qb_span after_member = remaining;
        if (qb_matches_label(qb_span_split(&after_member, ','), column->labels[i]))
            remaining = after_member;
    }
    return !remaining.data;
}

/* SQLite compares times as text, so each format of one time is a distinct key. The canonical format
 * is that of Python, Django and Rails, which write six digits if there is a fraction. */
static bool is_canonical_stored_time(qb_span text)
{
    enum {
        FRACTION_OFFSET = 20
    };
    return qb_has_time_pattern(text, QB_MICROSECOND_PATTERN) &&
           !qb_span_equal_text(qb_span_skip(text, FRACTION_OFFSET), "000000");
}

static const char *check_text(const qb_converter *converter)
{
    const qb_column *column = converter->column;
    const qb_value *value = converter->value;
    if (is_numeric_kind(column->kind))
        return is_canonical_number(value->field->text) ? nullptr : NOT_CANONICAL;
    if (column->is_set)
        return is_canonical_set(column, value->field->text) ? nullptr : NOT_CANONICAL;
    if (column->is_uuid)
        return is_canonical_uuid(value->field->text) ? nullptr : NOT_CANONICAL;
    /* Without source types, the string is most likely of the key's own type. */
    if (value->type == QB_FROM_STRING)
        return nullptr;
    switch (column->kind) {
    case QB_BOOLEAN:
    case QB_DATE:
    case QB_TIME:
    case QB_TIMESTAMP:
    case QB_ZONED:
        return exports_unchanged(converter) ? nullptr : NOT_CANONICAL;
    case QB_JSON:
    case QB_LITERAL:
    case QB_ARRAY:
    case QB_ZONED_LIST:
        return OTHER_TYPE;
    default:
        return nullptr;
    }
}

static bool is_exact_float(const qb_converter *converter)
{
    const qb_column *column = converter->column;
    /* With a scale, the conversion has checked the last decimal place. */
    if (column->kind == QB_INTEGER || column->kind == QB_DECIMAL || column->scale != QB_ANY_SCALE)
        return true;
    /* The conversion writes FLT_MAX with the digits of a double, which the message may not have. */
    const bool is_rewritten =
        column->kind == QB_SINGLE && fabs(qb_double_parse(converter->text)) == (double)FLT_MAX;
    qb_number number;
    if (!qb_number_parse(&number, is_rewritten ? qb_span_trim(converter->value->field->text)
                                               : converter->text))
        return true;
    const bool is_single = column->is_single_precision || column->kind == QB_SINGLE;
    /* In a row's message, only a float has an exponent, and distinct floats are distinct doubles.
     * The conversion has checked every digit of a large integer. */
    double nearest = 0;
    if (converter->value->is_declared && converter->value->type == QB_FROM_NUMBER &&
        ((!is_single && number.exponent.size > 0) ||
         qb_is_large_float_integer(converter->text, is_single, &nearest)))
        return true;
    return qb_number_fits_float(&number, is_single);
}

const char *qb_check_float_key(const qb_converter *converter)
{
    return is_numeric_kind(converter->column->kind) && !is_exact_float(converter)
               ? "has more digits than the key keeps, so two rows could be merged"
               : nullptr;
}

static const char *find_merge_risk(const qb_converter *converter)
{
    const qb_column *column = converter->column;
    const qb_value *value = converter->value;
    const bool is_numeric = is_numeric_kind(column->kind);
    /* In SQLite 7, '7' and the blob x'37' are three keys. */
    if ((value->has_undeclared_type && !column->is_dynamic) ||
        ((value->has_undeclared_type || value->is_mixed) &&
         is_numeric != (value->type == QB_FROM_NUMBER)))
        return OTHER_TYPE;
    if (value->stored_text.data && !is_canonical_stored_time(value->stored_text) &&
        !qb_preserves_stored_text(column, value))
        return NOT_CANONICAL;
    switch (value->type) {
    case QB_FROM_BINARY:
        return column->kind == QB_JSON ? OTHER_TYPE : nullptr;
    case QB_FROM_STRING:
    case QB_FROM_TEXT:
        return check_text(converter);
    case QB_FROM_JSON:
        return column->kind == QB_JSON || column->kind == QB_TEXT ? nullptr : OTHER_TYPE;
    case QB_FROM_BITS:
        return (is_numeric || column->kind == QB_BOOLEAN) &&
                       value->field->text.size != column->width
                   ? OTHER_TYPE
                   : nullptr;
    default:
        return nullptr;
    }
}

const char *qb_check_replica_number(const qb_converter *converter)
{
    const qb_column *column = converter->column;
    qb_span text = converter->value->field->text;
    if (!is_numeric_kind(column->kind) || column->accepts_non_canonical)
        return nullptr;
    /* An exact decimal can keep the zeros at the end of a fraction. */
    if (column->kind == QB_DECIMAL && !column->is_approximate && qb_span_contains(text, '.')) {
        while (text.data[text.size - 1] == '0')
            text.size--;
        text.size -= text.data[text.size - 1] == '.';
    }
    return is_canonical_number(text)
               ? nullptr
               : "is text whose spelling the column's numeric type would lose (to accept that, use "
                 "--allow-loss)";
}

const char *qb_check_replica_key(const qb_converter *converter)
{
    const char *error_text = find_merge_risk(converter);
    return error_text == NOT_CANONICAL && converter->column->accepts_non_canonical ? nullptr
                                                                                   : error_text;
}
