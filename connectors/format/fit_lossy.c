/* PostgreSQL types, most of them from extensions, whose input function rounds, wraps or drops a
 * part of its text without an error. */
#include "format/fit.h"

#include <ctype.h>
#include <math.h>

#include "base/set.h"
#include "format/number.h"

enum {
    SEG_DIGITS = 6,
    MAX_LEXEME_POSITION = 16383,
    MAX_LEXEME_POSITION_COUNT = 256,
    HALF_MANTISSA_BITS = 11,
    HALF_MIN_EXPONENT = -13 /* In the convention of frexp(). */
};

static const char *const TYPE_NAMES[QB_LOSSY_TYPE_COUNT] = {[QB_LOSSY_HSTORE] = "hstore",
                                                            [QB_LOSSY_SEG] = "seg",
                                                            [QB_LOSSY_HALFVEC] = "halfvec",
                                                            [QB_LOSSY_SPARSEVEC] = "sparsevec",
                                                            [QB_LOSSY_XID] = "xid",
                                                            [QB_LOSSY_XID8] = "xid8",
                                                            [QB_LOSSY_CIDR] = "cidr",
                                                            [QB_LOSSY_TSVECTOR] = "tsvector",
                                                            [QB_LOSSY_DISCRETE_RANGE] =
                                                                "discrete range"};

const char *qb_get_lossy_type_name(qb_lossy_type type)
{
    return TYPE_NAMES[type];
}

/* Consumes a key or a value of an hstore, and returns a hash of its unescaped text. */
static uint64_t consume_hstore_string(qb_span *remaining, char terminator)
{
    const qb_span text = qb_span_trim(*remaining);
    const bool is_quoted = qb_span_starts_with(text, "\"");
    uint64_t hash = 0;
    size_t offset = is_quoted ? 1 : 0;
    for (; text.data && offset < text.size; offset++) {
        const qb_span byte = {text.data + offset, 1};
        if (is_quoted ? byte.data[0] == '"'
                      : byte.data[0] == terminator || qb_span_trim(byte).size == 0)
            break;
        if (byte.data[0] == '\\' && offset + 1 < text.size)
            offset++;
        hash = qb_span_hash((qb_span){text.data + offset, 1}, hash);
    }
    *remaining = qb_span_trim(qb_span_skip(text, qb_min(offset + (is_quoted ? 1 : 0), text.size)));
    return hash;
}

/* A syntax error ends the scan, and is left for the server to report. */
static const char *find_duplicate_hstore_key(const qb_converter *converter)
{
    qb_span remaining = converter->text;
    qb_set keys = {0};
    bool is_duplicate = false;
    do {
        const uint64_t key = consume_hstore_string(&remaining, '=');
        if (!qb_consume_prefix(&remaining, "=>"))
            break;
        (void)consume_hstore_string(&remaining, ',');
        is_duplicate = qb_set_contains(&keys, key);
        converter->arena->failed |= !qb_set_add(&keys, key);
    } while (!is_duplicate && qb_consume_prefix(&remaining, ","));
    qb_set_free(&keys);
    return is_duplicate ? QB_DUPLICATE_KEY : nullptr;
}

/* Consumes the text up to the end of the next unsigned number, and returns that number. */
static qb_span consume_number(qb_span *remaining)
{
    while (remaining->size > 0 && (unsigned)(remaining->data[0] - '0') > 9 &&
           remaining->data[0] != '.')
        *remaining = qb_span_skip(*remaining, 1);
    /* Two or three points separate the bounds of a seg. */
    if (qb_consume_prefix(remaining, "...") || qb_consume_prefix(remaining, ".."))
        return qb_span_from_text("");
    const char *start = remaining->data;
    (void)qb_consume_digits(remaining);
    if (!qb_span_starts_with(*remaining, "..") && qb_consume_prefix(remaining, "."))
        (void)qb_consume_digits(remaining);
    if (qb_consume_prefix(remaining, "e") || qb_consume_prefix(remaining, "E")) {
        if (!qb_consume_prefix(remaining, "-"))
            (void)qb_consume_prefix(remaining, "+");
        (void)qb_consume_digits(remaining);
    }
    return (qb_span){start, (size_t)(remaining->data - start)};
}

static bool is_number_preserved(qb_lossy_type type, qb_span text)
{
    qb_number number;
    if (!qb_number_parse(&number, text) || qb_number_get_scale(&number) == INT64_MIN)
        return true;
    const double value = qb_double_parse(text);
    const double last_digit = pow(10, -(double)qb_number_get_scale(&number));
    if (type == QB_LOSSY_SEG)
        return value / last_digit < pow(10, SEG_DIGITS);
    if (type == QB_LOSSY_SPARSEVEC)
        return qb_number_is_float_accurate(&number, text, true);
    int exponent = 0;
    (void)frexp(value, &exponent);
    const double spacing = ldexp(1, (exponent > HALF_MIN_EXPONENT ? exponent : HALF_MIN_EXPONENT) -
                                        HALF_MANTISSA_BITS);
    const double nearest = nearbyint(value / spacing) * spacing;
    return (float)value == (float)nearest || fabs(value - nearest) <= last_digit / 2;
}

static const char *find_rounded_number(const qb_converter *converter)
{
    const qb_lossy_type type = converter->column->lossy_type;
    qb_span remaining = converter->text;
    while (remaining.size > 0 && !qb_may_round(converter)) {
        const qb_span number = consume_number(&remaining);
        /* A sparsevec is {index:value,...}/dimension_count. */
        const bool is_integer_part =
            type == QB_LOSSY_SPARSEVEC && (remaining.size == 0 || remaining.data[0] == ':');
        if (!is_integer_part && !is_number_preserved(type, number))
            return "has more digits than the column keeps";
    }
    return nullptr;
}

/* Consumes a lexeme of a tsvector, and returns a hash of its unescaped text. */
static uint64_t consume_lexeme(qb_span *remaining)
{
    const bool is_quoted = qb_consume_prefix(remaining, "'");
    uint64_t hash = 0;
    for (bool is_first = true; remaining->size > 0; is_first = false) {
        const qb_span byte = {remaining->data, 1};
        if (is_quoted ? qb_consume_prefix(remaining, "'") && !qb_span_starts_with(*remaining, "'")
                      : (byte.data[0] == ':' && !is_first) || isspace((unsigned char)byte.data[0]))
            break;
        if (remaining->size > 1)
            (void)qb_consume_prefix(remaining, "\\");
        hash = qb_span_hash((qb_span){remaining->data, 1}, hash);
        *remaining = qb_span_skip(*remaining, 1);
    }
    return hash;
}

static uint64_t hash_pair(uint64_t first, uint64_t second)
{
    const uint64_t pair[] = {first, second};
    return qb_span_hash((qb_span){(const char *)pair, sizeof pair}, 0);
}

/* The positions of a tsvector, as hashes. A lexeme can occur more than once in its text. */
typedef struct position_sets {
    qb_set positions; /* (lexeme, position) */
    qb_set weights;   /* ((lexeme, position), weight) */
    qb_set ordinals;  /* (lexeme, n), if the lexeme has at least n positions */
    bool has_failed;
} position_sets;

/* Consumes one position of @p lexeme with its weight. @p ordinal is a lower bound of the number of
 * positions that @p lexeme has so far, and is updated. */
static const char *consume_position(qb_span *remaining, uint64_t lexeme, uint64_t *ordinal,
                                    position_sets *sets)
{
    uint64_t position = 0;
    const qb_span digits = qb_consume_digits(remaining);
    if (digits.size > 0 &&
        (!qb_number_to_unsigned(digits, &position) || position > MAX_LEXEME_POSITION))
        return "has a position above 16383, which the column would lower";
    int weight = 'D';
    for (; remaining->size > 0 && strchr("ABCDabcd*", remaining->data[0]);
         *remaining = qb_span_skip(*remaining, 1))
        weight = remaining->data[0] == '*' ? 'A' : toupper((unsigned char)remaining->data[0]);
    if (remaining->size > 0 && isdigit((unsigned char)remaining->data[0]))
        return "has digits after a weight, which the column would drop";
    const uint64_t key = hash_pair(lexeme, position);
    const uint64_t weighted_key = hash_pair(key, (uint64_t)weight);
    if (qb_set_contains(&sets->positions, key))
        return qb_set_contains(&sets->weights, weighted_key)
                   ? nullptr
                   : "has a position with two weights, of which the column would drop one";
    do
        ++*ordinal;
    while (qb_set_contains(&sets->ordinals, hash_pair(lexeme, *ordinal)));
    sets->has_failed |= !qb_set_add(&sets->positions, key) ||
                        !qb_set_add(&sets->weights, weighted_key) ||
                        !qb_set_add(&sets->ordinals, hash_pair(lexeme, *ordinal));
    return *ordinal > MAX_LEXEME_POSITION_COUNT
               ? "has a lexeme with over 256 positions, of which the column would drop some"
               : nullptr;
}

/* A syntax error is left for the server to report. */
static const char *find_dropped_position(const qb_converter *converter)
{
    position_sets sets = {0};
    const char *error_text = nullptr;
    for (qb_span remaining = converter->text; remaining.size > 0 && !error_text;) {
        if (isspace((unsigned char)remaining.data[0])) {
            remaining = qb_span_skip(remaining, 1);
            continue;
        }
        const uint64_t lexeme = consume_lexeme(&remaining);
        uint64_t ordinal = 0;
        for (const char *separator = ":"; !error_text && qb_consume_prefix(&remaining, separator);
             separator = ",")
            error_text = consume_position(&remaining, lexeme, &ordinal, &sets);
    }
    converter->arena->failed |= sets.has_failed;
    qb_set_free(&sets.positions);
    qb_set_free(&sets.weights);
    qb_set_free(&sets.ordinals);
    return error_text;
}

static bool is_infinite_bound(qb_span bound)
{
    return bound.size == 0 || qb_span_equal_text(bound, "infinity") ||
           qb_span_equal_text(bound, "-infinity");
}

/* A range of integers or dates is stored as [lower,upper), so (1,2) becomes empty. That is what
 * such text means, but a continuous range with those bounds is another value. */
static const char *find_moved_bound(const qb_converter *converter)
{
    static const char *const error_text =
        "is a range that is not of the form [lower,upper), whose bounds the column would move";
    const qb_span text = converter->text;
    if (!converter->value->is_declared || converter->value->type != QB_FROM_LITERAL ||
        qb_may_round(converter))
        return nullptr;
    for (size_t i = 0, bound_start = 0; i < text.size; i++) {
        if (!strchr("[(,)]", text.data[i]))
            continue;
        const bool is_exclusive_lower = bound_start > 0 && text.data[bound_start - 1] == '(';
        if ((is_exclusive_lower || text.data[i] == ']') &&
            !is_infinite_bound((qb_span){text.data + bound_start, i - bound_start}))
            return error_text;
        bound_start = i + 1;
    }
    return nullptr;
}

const char *qb_fit_unsigned(qb_converter *converter, uint64_t max_value)
{
    uint64_t value = 0;
    if (!qb_number_to_unsigned(converter->text, &value) || value > max_value)
        return "is out of the column's range";
    /* The server would read a leading zero as the start of an octal number. */
    converter->adjusted.size = 0;
    qb_buffer_printf(&converter->adjusted, "%llu", (unsigned long long)value);
    return qb_use_adjusted(converter);
}

const char *qb_fit_lossy_type(qb_converter *converter)
{
    switch (converter->column->lossy_type) {
    case QB_LOSSY_HSTORE:
        return find_duplicate_hstore_key(converter);
    case QB_LOSSY_TSVECTOR:
        return find_dropped_position(converter);
    case QB_LOSSY_DISCRETE_RANGE:
        return find_moved_bound(converter);
    case QB_LOSSY_XID:
        return qb_fit_unsigned(converter, UINT32_MAX);
    case QB_LOSSY_XID8:
        return qb_fit_unsigned(converter, UINT64_MAX);
    case QB_LOSSY_CIDR:
        /* The server would read 1.005 as 1.5.0.0/16. */
        return converter->value->type == QB_FROM_NUMBER ? "is a number, and not a network address"
                                                        : nullptr;
    default:
        return find_rounded_number(converter);
    }
}
