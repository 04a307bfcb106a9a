/* A line each: a field test, a subject pattern, an id and an origin, any of which may be empty, and
 * a message's subject. The rest is its body. */
#include "base/utf8.h"
#include "format/glob.h"
#include "fuzz/fuzz.h"
#include "remote/protocol.h"

enum {
    MAX_GLOB_LENGTH = 100
};

static size_t get_character_length(qb_span text, size_t offset)
{
    return qb_utf8_get_char_length(text.data + offset, text.size - offset);
}

/* A reference glob matcher, which tracks the set of offsets in @p text that each prefix of
 * @p pattern can reach. */
static bool match_reference_glob(qb_span pattern, qb_span text)
{
    bool reached[MAX_GLOB_LENGTH + 1] = {true};
    for (size_t pattern_offset = 0; pattern_offset < pattern.size; pattern_offset++) {
        bool next[MAX_GLOB_LENGTH + 1] = {false};
        const char symbol = pattern.data[pattern_offset];
        pattern_offset += symbol == '\\' && pattern_offset + 1 < pattern.size;
        for (size_t text_offset = 0; text_offset <= text.size; text_offset++) {
            if (symbol == '*' && (next[text_offset] |= reached[text_offset]) &&
                text_offset < text.size)
                next[text_offset + get_character_length(text, text_offset)] = true;
            else if (symbol == '?' && reached[text_offset] && text_offset < text.size)
                next[text_offset + get_character_length(text, text_offset)] |= reached[text_offset];
            else if (symbol != '*' && reached[text_offset] && text_offset < text.size)
                next[text_offset + 1] |= pattern.data[pattern_offset] == text.data[text_offset];
        }
        memcpy(reached, next, sizeof reached);
    }
    return reached[text.size];
}

static void require_glob_matches_reference(qb_span pattern, qb_span text)
{
    const bool matches = qb_glob_matches(pattern, text);
    if (qb_max(pattern.size, text.size) <= MAX_GLOB_LENGTH && qb_utf8_is_valid(pattern) &&
        qb_utf8_is_valid(text))
        require(matches == match_reference_glob(pattern, text));
}

/* Returns 1 if @p message matches, 0 if not, or -1 if @p conditions are invalid. */
static int evaluate_selector(const qb_conditions *conditions, const qb_message *message)
{
    qb_selector *selector = nullptr;
    qbr_error error;
    if (!check_result(qb_selector_open(&selector, conditions, &error), &error)) {
        require(error.status == QBR_USAGE && !selector);
        return -1;
    }
    const bool matches = qb_selector_matches(selector, message);
    require(qb_selector_matches(selector, message) == matches);
    qb_selector_free(selector);
    return matches;
}

static const char *consume_condition(qb_span *remaining, qb_arena *arena)
{
    const char *line = consume_line(remaining, arena);
    return line && *line ? line : nullptr;
}

void fuzz_selector(qb_span input)
{
    qb_arena arena = {0};
    const char *fields[2] = {consume_condition(&input, &arena)};
    const char *ids[2] = {nullptr};
    qb_conditions conditions = {ids, consume_condition(&input, &arena), fields, nullptr, false};
    ids[0] = consume_condition(&input, &arena);
    conditions.origin = consume_condition(&input, &arena);
    static const char headers[] = QB_DEAD_ORIGIN "\0q";
    qb_message message = {.subject = qb_span_from_text(consume_line(&input, &arena)),
                          .headers = {headers, sizeof headers}};
    message.body = input.data ? input : qb_span_from_text("");
    require_glob_matches_reference(qb_span_from_text(conditions.subject), message.subject);
    const int match_result = evaluate_selector(&conditions, &message);

    /* A peer gets the same result, unless the peer rejects the conditions as invalid UTF-8. */
    qb_buffer request = {0};
    qb_conditions received;
    remote_add_conditions(&request, &conditions);
    qb_wire in = {qb_buffer_get_span(&request), false};
    remote_read_conditions(&in, &received, &arena);
    require(in.failed ||
            (qb_wire_is_complete(&in) && evaluate_selector(&received, &message) == match_result));
    qb_buffer_free(&request);
    qb_arena_free(&arena);
}
