/* The stars divide a pattern into segments, and the earliest match of each segment is the best. A
 * segment is found by the Shift-And algorithm, whose state has a bit for each matched prefix. */
#include "format/glob.h"

#include "base/utf8.h"

enum {
    WORD_BITS = 64,
    MAX_WORDS = QB_GLOB_MAX_SEGMENT / WORD_BITS,
    ANY_CHARACTER = 256, /* The symbols other than bytes. */
    STAR,
    END
};

static int consume_symbol(qb_span *pattern)
{
    if (pattern->size == 0)
        return END;
    const bool is_escaped = pattern->data[0] == '\\' && pattern->size > 1;
    const int byte = (unsigned char)pattern->data[is_escaped];
    *pattern = qb_span_skip(*pattern, is_escaped ? 2 : 1);
    return is_escaped ? byte : byte == '*' ? STAR : byte == '?' ? ANY_CHARACTER : byte;
}

/* Consumes a segment and the @p terminator after it, and returns the segment's symbol count. */
static size_t consume_segment(qb_span *pattern, int *terminator)
{
    size_t count = 0;
    while ((*terminator = consume_symbol(pattern)) < STAR)
        count++;
    return count;
}

bool qb_glob_is_within_limit(qb_span pattern)
{
    int terminator = END;
    consume_segment(&pattern, &terminator);
    while (terminator != END)
        if (consume_segment(&pattern, &terminator) > QB_GLOB_MAX_SEGMENT)
            return false;
    return true;
}

static size_t get_character_size(qb_span text)
{
    return (unsigned char)text.data[0] < 0x80
               ? 1
               : qb_max(1, qb_utf8_get_char_length(text.data, text.size));
}

/* Sets @p out to the prefixes that are one symbol longer than those of @p state, or than the empty
 * one if @p carry is 1, and that end at a position in @p positions. */
static void advance_state(uint64_t *out, const uint64_t *state, const uint64_t *positions,
                          size_t word_count, uint64_t carry)
{
    for (size_t i = 0; i < word_count; i++) {
        const uint64_t word = state[i];
        out[i] = (word << 1 | carry) & positions[i];
        carry = word >> (WORD_BITS - 1);
    }
}

/* Consumes @p text up to the end of the first match of the @p count symbols at @p segment. With
 * @p is_last, the match must end where @p text does. */
static bool find_segment(qb_span segment, size_t count, bool is_last, qb_span *text)
{
    const size_t word_count = (count + WORD_BITS - 1) / WORD_BITS;
    uint64_t positions[(ANY_CHARACTER + 1) * MAX_WORDS]; /* For each symbol. */
    uint64_t state[MAX_WORDS] = {0};
    uint64_t after_wildcard[MAX_WORDS];
    memset(positions, 0, (ANY_CHARACTER + 1) * word_count * sizeof *positions);
    for (size_t i = 0; i < count; i++)
        positions[(size_t)consume_symbol(&segment) * word_count + i / WORD_BITS] |=
            (uint64_t)1 << i % WORD_BITS;
    while (text->size > 0) {
        const size_t size = get_character_size(*text);
        advance_state(after_wildcard, state, &positions[ANY_CHARACTER * word_count], word_count, 1);
        for (size_t i = 0; i < size; i++)
            advance_state(state, state, &positions[(unsigned char)text->data[i] * word_count],
                          word_count, i == 0);
        for (size_t i = 0; i < word_count; i++)
            state[i] |= after_wildcard[i];
        *text = qb_span_skip(*text, size);
        if (state[(count - 1) / WORD_BITS] >> (count - 1) % WORD_BITS & 1 &&
            (!is_last || text->size == 0))
            return true;
    }
    return false;
}

bool qb_glob_matches(qb_span pattern, qb_span text)
{
    int symbol = END;
    while ((symbol = consume_symbol(&pattern)) < STAR) {
        if (text.size == 0 || (symbol != ANY_CHARACTER && symbol != (unsigned char)text.data[0]))
            return false;
        text = qb_span_skip(text, symbol == ANY_CHARACTER ? get_character_size(text) : 1);
    }
    if (symbol == END)
        return text.size == 0;
    while (symbol != END) {
        const qb_span segment = pattern;
        const size_t count = consume_segment(&pattern, &symbol);
        if (count > QB_GLOB_MAX_SEGMENT ||
            (count > 0 && !find_segment(segment, count, symbol == END, &text)))
            return false;
    }
    return true;
}
