#include "format/json_space.h"

typedef struct space_code {
    char byte;
    char letter;        /* In the header. */
    const char *escape; /* In the body. None is a prefix of another. */
} space_code;

static const space_code SPACE_CODES[] = {
    {' ', 's', " "}, {'\n', 'n', "\t "}, {'\r', 'r', "\t\t "}, {'\t', 't', "\t\t\t"}};

static const space_code *find_code_by_byte(char byte)
{
    for (size_t i = 0; i < QB_COUNT(SPACE_CODES); i++)
        if (SPACE_CODES[i].byte == byte)
            return &SPACE_CODES[i];
    return nullptr;
}

static const space_code *find_code_by_escape(qb_span text)
{
    for (size_t i = 0; i < QB_COUNT(SPACE_CODES); i++)
        if (qb_span_starts_with(text, SPACE_CODES[i].escape))
            return &SPACE_CODES[i];
    return nullptr;
}

bool qb_json_space_needs_encoding(qb_span json)
{
    return qb_span_trim(json).size != json.size || qb_span_contains(json, '\n') ||
           qb_span_contains(json, '\r');
}

static void encode_letters(qb_buffer *out, const char *start, const char *end)
{
    for (; start < end; start++)
        qb_buffer_add_char(out, find_code_by_byte(*start)->letter);
}

void qb_json_space_encode(qb_buffer *body, qb_buffer *header_value, qb_span json)
{
    const qb_span value = qb_span_trim(json);
    encode_letters(header_value, json.data, value.data);
    qb_buffer_add_char(header_value, ',');
    encode_letters(header_value, value.data + value.size, json.data + json.size);
    for (size_t i = 0; i < value.size; i++) {
        const space_code *code = value.data[i] < ' ' ? find_code_by_byte(value.data[i]) : nullptr;
        if (code)
            qb_buffer_add_text(body, code->escape);
        else
            qb_buffer_add_char(body, value.data[i]);
    }
}

static void decode_letters(qb_buffer *out, qb_span letters)
{
    for (size_t i = 0; i < letters.size; i++)
        for (size_t k = 0; k < QB_COUNT(SPACE_CODES); k++)
            if (SPACE_CODES[k].letter == letters.data[i])
                qb_buffer_add_char(out, SPACE_CODES[k].byte);
}

void qb_json_space_decode(qb_buffer *out, qb_span encoded, qb_span header_value)
{
    decode_letters(out, qb_span_split(&header_value, ','));
    while (encoded.size > 0) {
        const space_code *code = encoded.data[0] == '\t' ? find_code_by_escape(encoded) : nullptr;
        qb_buffer_add(out, code ? &code->byte : encoded.data, 1);
        encoded = qb_span_skip(encoded, code ? strlen(code->escape) : 1);
    }
    decode_letters(out, header_value);
}
