#include "supervisor/value.h"

#include "cli/options.h"

#include <strings.h>
#include <wordexp.h>

/* Detects command substitution and arithmetic expansion. glibc's wordexp() crashes on some
 * arithmetic expansions, such as $(()). */
static bool has_substitution(const char *text)
{
    char quote = '\0';
    for (const char *cursor = text; *cursor; cursor++) {
        if (quote != '\'' && *cursor == '\\' && cursor[1])
            cursor++;
        else if (quote != '\'' && *cursor == '$' && (cursor[1] == '(' || cursor[1] == '['))
            return true;
        else if (*cursor == quote)
            quote = '\0';
        else if (!quote && (*cursor == '\'' || *cursor == '"'))
            quote = *cursor;
    }
    return false;
}

qbr_status value_split_program(const char *text, qb_buffer *arguments, qbr_error *error)
{
    wordexp_t expansion;
    const int error_code =
        has_substitution(text) ? WRDE_CMDSUB : wordexp(text, &expansion, WRDE_NOCMD | WRDE_UNDEF);
    for (size_t i = 0; error_code == 0 && i < expansion.we_wordc; i++)
        qb_buffer_add(arguments, expansion.we_wordv[i], strlen(expansion.we_wordv[i]) + 1);
    if (error_code == 0 || error_code == WRDE_NOSPACE)
        wordfree(&expansion);
    if (error_code == 0)
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE, "\"run\" has %s",
                  error_code == WRDE_BADVAL   ? "an unset variable"
                  : error_code == WRDE_SYNTAX ? "an unterminated quote"
                                              : "syntax that needs a shell");
    qb_error_set_hint(error,
                      "the program runs without a shell; to get one, use: run = sh -c 'COMMAND'");
    return QBR_USAGE;
}

static bool is_key_in_list(const char *key, const char *key_list)
{
    return cli_find_choice(qb_span_from_text(key), key_list) >= 0;
}

static qb_span strip_trailing_comment(qb_span value)
{
    char quote = 0;
    for (size_t i = 0; i < value.size; i++) {
        const char byte = value.data[i];
        if (!quote && byte == '#' && i > 0 && strchr(" \t", value.data[i - 1]))
            return qb_span_trim((qb_span){value.data, i});
        quote = (char)(byte == quote ? 0 : !quote && (byte == '"' || byte == '\'') ? byte : quote);
    }
    return value;
}

/* Users may quote a value and add a trailing comment. In SQL, quotes and '#' have other meanings,
 * and a quoted condition could be a string literal that silently matches no rows. */
qbr_status value_unquote(const char **text, const char *key, qb_arena *arena, qbr_error *error)
{
    const bool is_sql = is_key_in_list(key, "where|set|select");
    qb_span value = qb_span_from_text(*text);
    while (qb_span_starts_with(value, "\xc2\xa0"))
        value = qb_span_trim(qb_span_skip(value, 2));
    value = is_sql ? value : strip_trailing_comment(value);
    const bool quoted =
        value.size >= 2 && strchr("\"'", value.data[0]) &&
        memchr(value.data + 1, value.data[0], value.size - 1) == value.data + value.size - 1;
    if (quoted && is_sql)
        return qb_fail(error, QBR_USAGE,
                       "write the SQL of \"%s\" without enclosing quotes; put a single quoted "
                       "identifier in parentheses",
                       key);
    if (quoted && !is_key_in_list(key, "run") &&
        !(value.data[0] == '"' && is_key_in_list(key, "table|columns|order-by|order_by")))
        value = (qb_span){value.data + 1, value.size - 2};
    *text = qb_arena_copy(arena, value).data;
    return QBR_OK;
}

/* inih starts a comment at a semicolon after whitespace, which is rarely intended inside quotes or
 * in an ODBC connection string. */
bool value_was_truncated(qb_span line, const char *key, const char *value)
{
    const size_t size = strlen(value);
    size_t quote_counts[2] = {0, 0};
    for (const char *cursor = value; *cursor; cursor++)
        quote_counts[*cursor == '"'] += *cursor == '"' || *cursor == '\'';
    const bool has_comment =
        memmem(line.data, line.size, " ;", 2) || memmem(line.data, line.size, "\t;", 2);
    return has_comment && size > 0 &&
           (quote_counts[0] % 2 || quote_counts[1] % 2 ||
            (strcasecmp(key, "db") == 0 && strncasecmp(value, "odbc:", 5) == 0));
}
