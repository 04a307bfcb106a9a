/* Only the base64 encoder is Nettle's. In Nettle 3.8, the base64 decoder takes twice as long as
 * this one and accepts different input, such as "A===", and the hex functions take three to five
 * times as long. */
#include "format/binary.h"

#include <nettle/base64.h>

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void qb_base64_encode(qb_buffer *out, qb_span bytes)
{
    const size_t size = BASE64_ENCODE_RAW_LENGTH(bytes.size);
    char *text = qb_buffer_reserve(out, size);
    if (!text || size == 0)
        return;
    base64_encode_raw(text, bytes.size, (const uint8_t *)bytes.data);
    out->size += size;
}

bool qb_base64_decode(qb_buffer *out, qb_span text)
{
    signed char value_of[256];
    memset(value_of, -1, sizeof value_of);
    for (signed char i = 0; i < 64; i++)
        value_of[(unsigned char)ALPHABET[i]] = i;

    char *bytes = qb_buffer_reserve(out, text.size);
    size_t size = 0;
    size_t digits = 0;
    size_t padding = 0;
    uint32_t bits = 0;
    for (size_t offset = 0; offset < text.size && bytes; offset++) {
        const char c = text.data[offset];
        if (value_of[(unsigned char)c] >= 0 && padding == 0) {
            bits = bits << 6 | (unsigned char)value_of[(unsigned char)c];
            if (digits++ % 4 != 0)
                bytes[size++] = (char)(bits >> (8 - digits % 4 * 2) % 8);
        } else if (c == '=') {
            padding++;
        } else if (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
            return false;
        }
    }
    out->size += size;
    return padding <= 2 && (digits + padding) % 4 == 0;
}

void qb_hex_format(char *text, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    text[2 * size] = '\0';
}

void qb_hex_encode(qb_buffer *out, qb_span bytes)
{
    char *text = qb_buffer_reserve(out, 2 * bytes.size);
    if (!text)
        return;
    qb_hex_format(text, bytes.data, bytes.size);
    out->size += 2 * bytes.size;
}

static unsigned decode_hex_digit(char digit)
{
    return ((unsigned)digit & 15) + ((unsigned)digit >> 6) * 9;
}

void qb_hex_decode(qb_buffer *out, qb_span text)
{
    char *bytes = qb_buffer_reserve(out, text.size / 2);
    if (!bytes)
        return;
    for (size_t i = 0; i < text.size / 2; i++)
        bytes[i] = (char)(decode_hex_digit(text.data[2 * i]) << 4 |
                          decode_hex_digit(text.data[2 * i + 1]));
    out->size += text.size / 2;
}
