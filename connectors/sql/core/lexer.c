#include "sql/core/lexer.h"

static bool is_word_byte(char byte)
{
    return (unsigned char)byte >= 0x80 || byte == '_' || (unsigned)(byte - '0') <= 9 ||
           (unsigned)((byte | 0x20) - 'a') < 26;
}

static qb_span consume_bytes(qb_span *remaining, size_t size)
{
    const qb_span consumed = {remaining->data, qb_min(size, remaining->size)};
    *remaining = qb_span_skip(*remaining, consumed.size);
    return consumed;
}

static bool starts_line_comment(qb_span text, const sql_syntax *syntax)
{
    if (!syntax->has_hash_comments)
        return qb_span_starts_with(text, "--");
    return text.data[0] == '#' || (qb_span_starts_with(text, "--") &&
                                   (text.size == 2 || (unsigned char)text.data[2] <= ' '));
}

/* Returns false if the comment is unterminated. */
static bool skip_block_comment(qb_span *remaining, const sql_syntax *syntax)
{
    consume_bytes(remaining, 2);
    for (size_t depth = 1; depth > 0;) {
        size_t size = 2;
        if (remaining->size == 0)
            return false;
        if (qb_span_starts_with(*remaining, "*/"))
            depth--;
        else if (syntax->nests_comments && qb_span_starts_with(*remaining, "/*"))
            depth++;
        else
            size = 1;
        consume_bytes(remaining, size);
    }
    return true;
}

/* An unterminated quote consumes all of @p remaining, and the database rejects the quote. */
static qb_span consume_quoted(qb_span *remaining, char closing_quote, bool has_escapes)
{
    size_t size = 0;
    consume_bytes(remaining, 1);
    for (; size < remaining->size; size++) {
        const char byte = remaining->data[size];
        const bool is_doubled = size + 1 < remaining->size && remaining->data[size + 1] == byte;
        if (byte == closing_quote && !is_doubled)
            break;
        if (byte == closing_quote || (byte == '\\' && has_escapes))
            size++;
    }
    const qb_span contents = consume_bytes(remaining, size);
    consume_bytes(remaining, 1);
    return contents;
}

/* The size of the $tag$ that starts @p text, or 0. */
static size_t measure_dollar_tag(qb_span text)
{
    size_t size = 1;
    while (size < text.size && is_word_byte(text.data[size]))
        size++;
    return size < text.size && text.data[size] == '$' ? size + 1 : 0;
}

static qb_span consume_dollar_quoted(qb_span *remaining)
{
    const qb_span tag = consume_bytes(remaining, measure_dollar_tag(*remaining));
    const char *end = memmem(remaining->data, remaining->size, tag.data, tag.size);
    const qb_span contents =
        consume_bytes(remaining, end ? (size_t)(end - remaining->data) : remaining->size);
    consume_bytes(remaining, tag.size);
    return contents;
}

static sql_token consume_token(qb_span *remaining, const sql_syntax *syntax)
{
    const char first = remaining->data[0];
    if (syntax->has_dollar_quotes) {
        if (first == '$' && measure_dollar_tag(*remaining) > 0)
            return (sql_token){SQL_TOKEN_STRING, consume_dollar_quoted(remaining)};
        if (qb_span_starts_with(*remaining, "E'") || qb_span_starts_with(*remaining, "e'")) {
            consume_bytes(remaining, 1);
            return (sql_token){SQL_TOKEN_STRING, consume_quoted(remaining, '\'', true)};
        }
    }
    if (first == '\'' || first == '"')
        return (sql_token){first == '"' ? SQL_TOKEN_QUOTED_NAME : SQL_TOKEN_STRING,
                           consume_quoted(remaining, first, syntax->has_backslash_escapes)};
    if (first == '`' && syntax->has_backtick_quotes)
        return (sql_token){SQL_TOKEN_QUOTED_NAME, consume_quoted(remaining, '`', false)};
    if (first == '[' && syntax->has_bracket_quotes)
        return (sql_token){SQL_TOKEN_QUOTED_NAME, consume_quoted(remaining, ']', false)};
    if (!is_word_byte(first))
        return (sql_token){SQL_TOKEN_SYMBOL, consume_bytes(remaining, 1)};
    size_t size = 1;
    while (size < remaining->size &&
           (is_word_byte(remaining->data[size]) || remaining->data[size] == '$'))
        size++;
    return (sql_token){SQL_TOKEN_WORD, consume_bytes(remaining, size)};
}

bool sql_skip_separators(qb_span *remaining, const sql_syntax *syntax)
{
    const size_t initial_size = remaining->size;
    while (remaining->size > 0) {
        qb_span after_comment = *remaining;
        if ((unsigned char)remaining->data[0] <= ' ') {
            consume_bytes(remaining, 1);
        } else if (starts_line_comment(*remaining, syntax)) {
            while (remaining->size > 0 && remaining->data[0] != '\n')
                consume_bytes(remaining, 1);
        } else if (qb_span_starts_with(*remaining, "/*") &&
                   skip_block_comment(&after_comment, syntax)) {
            *remaining = after_comment;
        } else {
            break;
        }
    }
    return remaining->size < initial_size;
}

sql_token sql_read_token(qb_span *remaining, const sql_syntax *syntax)
{
    sql_skip_separators(remaining, syntax);
    if (remaining->size == 0)
        return (sql_token){SQL_TOKEN_END, *remaining};
    if (!qb_span_starts_with(*remaining, "/*"))
        return consume_token(remaining, syntax);
    consume_bytes(remaining, remaining->size);
    return (sql_token){SQL_TOKEN_OPEN_COMMENT, *remaining};
}

bool sql_token_is(sql_token token, const char *text)
{
    return (token.type == SQL_TOKEN_WORD || token.type == SQL_TOKEN_SYMBOL) &&
           qb_span_equal_fold(token.text, qb_span_from_text(text));
}

bool sql_token_is_name(sql_token token, qb_span name)
{
    if (token.type != SQL_TOKEN_QUOTED_NAME)
        return token.type == SQL_TOKEN_WORD && qb_span_equal_fold(token.text, name);
    const char quote = token.text.data[-1];
    size_t offset = 0;
    for (size_t i = 0; i < name.size; i++) {
        if (offset >= token.text.size || token.text.data[offset] != name.data[i])
            return false;
        offset += name.data[i] == quote ? 2 : 1;
    }
    return offset == token.text.size;
}

qbr_status sql_check_fragment(const char *option, const char *fragment, const sql_syntax *syntax,
                              qbr_error *error)
{
    qb_span remaining = qb_span_from_text(fragment ? fragment : "");
    const char *error_text = nullptr;
    size_t depth = 0;
    for (sql_token token;
         !error_text && (token = sql_read_token(&remaining, syntax)).type != SQL_TOKEN_END;) {
        if (token.type == SQL_TOKEN_OPEN_COMMENT)
            error_text = "an unterminated comment";
        else if (sql_token_is(token, ";"))
            error_text = "a semicolon";
        else if (sql_token_is(token, "("))
            depth++;
        else if (sql_token_is(token, ")") && depth-- == 0)
            error_text = "an unmatched closing parenthesis";
    }
    if (!error_text)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED, "%s has %s, which would change the rest of the statement: %s",
                  option, error_text, fragment);
    qb_error_set_hint(error, "give %s only the SQL of that one clause", option);
    return QBR_FAILED;
}
