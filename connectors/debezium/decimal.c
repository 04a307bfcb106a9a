#include "debezium/decimal.h"

#include "format/binary.h"

enum {
    CHUNK_DIGITS = 9,
    CHUNK_BASE = 1000000000,
    /* PostgreSQL's numeric has up to 147,455 digits. The conversion's time is quadratic. */
    MAX_BYTES = 61440,
    MAX_SCALE = 131072
};

/* An unsigned integer, least significant limb first. */
typedef struct big_integer {
    uint32_t *limbs;
    size_t count;
} big_integer;

static void multiply_and_add(big_integer *value, uint32_t factor, uint32_t addend)
{
    uint64_t carry = addend;
    for (size_t i = 0; i < value->count; i++, carry >>= 32)
        value->limbs[i] = (uint32_t)(carry += (uint64_t)value->limbs[i] * factor);
    if (carry > 0)
        value->limbs[value->count++] = (uint32_t)carry;
}

/* Appends @p count digits to @p value. Those that @p digits lacks are 0. */
static void append_digits(big_integer *value, qb_span digits, size_t count)
{
    for (size_t index = 0; index < count;) {
        uint32_t factor = 1;
        uint32_t chunk = 0;
        for (; index < count && factor < CHUNK_BASE; index++, factor *= 10)
            chunk = chunk * 10 + (index < digits.size ? (uint32_t)(digits.data[index] - '0') : 0);
        multiply_and_add(value, factor, chunk);
    }
}

/* Returns the remainder. */
static uint32_t divide_by_chunk(big_integer *value)
{
    uint64_t remainder = 0;
    for (size_t i = value->count; i-- > 0; remainder %= CHUNK_BASE) {
        remainder = remainder << 32 | value->limbs[i];
        value->limbs[i] = (uint32_t)(remainder / CHUNK_BASE);
    }
    while (value->count > 0 && value->limbs[value->count - 1] == 0)
        value->count--;
    return (uint32_t)remainder;
}

static void negate_bytes(unsigned char *bytes, size_t size)
{
    unsigned carry = 1;
    for (size_t i = size; i-- > 0; carry >>= 8)
        bytes[i] = (unsigned char)(carry += (unsigned char)~bytes[i]);
}

bool debezium_write_decimal(qb_buffer *out, const qb_number *number, int64_t scale, qb_arena *arena)
{
    if (number->exponent.size > 0 || scale < 0 || qb_number_get_scale(number) > scale)
        return false;
    const size_t capacity = (number->integer_part.size + (size_t)scale) / CHUNK_DIGITS + 2;
    big_integer value = {qb_arena_alloc_array(arena, capacity, sizeof *value.limbs), 0};
    unsigned char *bytes = qb_arena_alloc_array(arena, 4 * capacity + 1, 1);
    if (!value.limbs || !bytes)
        return true;
    append_digits(&value, number->integer_part, number->integer_part.size);
    append_digits(&value, number->fraction, (size_t)scale);
    size_t size = 4 * value.count + 1;
    for (size_t i = 0; i + 1 < size; i++)
        bytes[size - 1 - i] = (unsigned char)(value.limbs[i / 4] >> 8 * (i % 4));
    if (number->is_negative)
        negate_bytes(bytes, size);
    /* Java writes the shortest form, on which a key's partition depends. */
    for (; size > 1 && bytes[0] == (bytes[1] & 0x80 ? 0xff : 0); size--)
        bytes++;
    qb_base64_encode(out, (qb_span){(const char *)bytes, size});
    return true;
}

/* Returns the digits of @p value, which becomes 0, with at least @p min_count. */
static qb_span format_digits(big_integer *value, size_t min_count, qb_arena *arena)
{
    const size_t capacity = 10 * value->count + min_count + CHUNK_DIGITS;
    char *text = qb_arena_alloc(arena, capacity);
    size_t start = capacity;
    if (!text)
        return qb_span_from_text("");
    while (value->count > 0 || capacity - start < min_count) {
        uint32_t chunk = divide_by_chunk(value);
        for (int i = 0; i < CHUNK_DIGITS; i++, chunk /= 10)
            text[--start] = (char)('0' + chunk % 10);
    }
    while (capacity - start > min_count && text[start] == '0')
        start++;
    return (qb_span){text + start, capacity - start};
}

bool debezium_read_decimal(qb_buffer *out, qb_span base64, int64_t scale, qb_arena *arena)
{
    const size_t start = out->size;
    if (scale < -MAX_SCALE || scale > MAX_SCALE || base64.size > 4 * MAX_BYTES / 3 ||
        !qb_base64_decode(out, base64) || out->size == start)
        return false;
    const size_t size = out->size - start;
    unsigned char *bytes = (unsigned char *)out->data + start;
    const bool is_negative = bytes[0] >= 0x80;
    big_integer value = {qb_arena_alloc_array(arena, size / 4 + 1, sizeof *value.limbs),
                         size / 4 + 1};
    if (!value.limbs)
        return true;
    if (is_negative)
        negate_bytes(bytes, size);
    for (size_t i = 0; i < size; i++)
        value.limbs[i / 4] |= (uint32_t)bytes[size - 1 - i] << 8 * (i % 4);
    const size_t fraction_size = scale > 0 ? (size_t)scale : 0;
    const qb_span digits = format_digits(&value, fraction_size + 1, arena);
    if (arena->failed)
        return true;
    out->size = start;
    qb_buffer_add_text(out, is_negative ? "-" : "");
    qb_buffer_add(out, digits.data, digits.size - fraction_size);
    qb_buffer_add_text(out, scale > 0 ? "." : "");
    qb_buffer_add_span(out, qb_span_skip(digits, digits.size - fraction_size));
    for (int64_t i = scale; i < 0 && !qb_span_equal_text(digits, "0"); i++)
        qb_buffer_add_char(out, '0');
    return true;
}
