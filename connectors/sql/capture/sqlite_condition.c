#include "sql/capture/sqlite_condition.h"

#include "message/row.h"
#include "sql/core/lexer.h"

/* The keywords that can precede a parenthesis, and the functions that accept any value. */
static const char SAFE_WORDS[] =
    "and or not in is between case when then else cast from select exists coalesce ifnull nullif "
    "iif length lower upper trim ltrim rtrim substr substring instr replace typeof round sign min "
    "max unicode char hex quote likely unlikely";
static const char TIME_FUNCTIONS[] = "date time datetime julianday strftime unixepoch";
static const char CLOCK_ARGUMENTS[] = "now localtime utc subsec subsecond";

static bool is_listed(const char *list, qb_span word)
{
    for (qb_span remaining = qb_span_from_text(list); remaining.data;)
        if (qb_span_equal_fold(qb_span_split(&remaining, ' '), word))
            return true;
    return false;
}

static sql_token read_token(qb_span *remaining)
{
    return sql_read_token(remaining, &sql_sqlite.syntax);
}

static sql_token peek_token(qb_span remaining)
{
    return read_token(&remaining);
}

/* @p arguments follows the opening parenthesis of a call of the time function @p name. */
static bool reads_clock(sql_token name, qb_span arguments)
{
    bool has_time = !sql_token_is(name, "strftime") && !sql_token_is(peek_token(arguments), ")");
    for (size_t depth = 1; depth > 0 && arguments.size > 0;) {
        const sql_token token = read_token(&arguments);
        if (token.type == SQL_TOKEN_STRING && is_listed(CLOCK_ARGUMENTS, token.text))
            return true;
        if (sql_token_is(token, "("))
            depth++;
        else if (sql_token_is(token, ")"))
            depth--;
        else if (depth == 1 && sql_token_is(token, ","))
            has_time = true;
    }
    return !has_time;
}

static qbr_status fail_unsafe(qb_span name, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "%.*s is not known to be deterministic and to accept every value, and an error "
                  "in a SQLite trigger would fail the application's write",
                  QB_SPAN_ARGS(name));
    qb_error_set_hint(error, "add a generated column for the expression, and use it in --where");
    return QBR_FAILED;
}

/* @p remaining follows @p token. */
static qbr_status check_token(sql_token token, qb_span remaining, const sql_table *table,
                              qbr_error *error)
{
    if (token.type != SQL_TOKEN_STRING && is_listed("rowid _rowid_ oid", token.text) &&
        qb_column_find(table->columns, table->column_count, token.text) == table->column_count)
        return qb_fail(error, QBR_FAILED, "%.*s is not a column of the table",
                       QB_SPAN_ARGS(token.text));
    if (sql_token_is(token, "-") && qb_span_starts_with(remaining, ">"))
        return fail_unsafe(qb_span_from_text("->"), error);
    if (sql_token_is(token, "regexp") || sql_token_is(token, "match"))
        return fail_unsafe(token.text, error);
    if ((token.type != SQL_TOKEN_WORD && token.type != SQL_TOKEN_QUOTED_NAME) ||
        !sql_token_is(read_token(&remaining), "(") || is_listed(SAFE_WORDS, token.text))
        return QBR_OK;
    if (!is_listed(TIME_FUNCTIONS, token.text))
        return fail_unsafe(token.text, error);
    if (!reads_clock(token, remaining))
        return QBR_OK;
    return qb_fail(error, QBR_FAILED,
                   "%.*s() depends on the current time or the time zone, and not only on the row",
                   QB_SPAN_ARGS(token.text));
}

/* Appends the GLOB pattern that matches as the LIKE @p pattern does by default, which folds the
 * case of ASCII letters. */
static void add_like_as_glob(qb_buffer *out, qb_span pattern, char escape)
{
    for (size_t i = 0; i < pattern.size; i++) {
        const bool is_escaped = pattern.data[i] == escape && i + 1 < pattern.size;
        if (is_escaped)
            i++;
        const char byte = pattern.data[i];
        if (!is_escaped && (byte == '%' || byte == '_'))
            qb_buffer_add_char(out, byte == '%' ? '*' : '?');
        else if ((unsigned)((byte | 0x20) - 'a') < 26)
            qb_buffer_printf(out, "[%c%c]", byte | 0x20, byte & ~0x20);
        else if (strchr("*?[", byte))
            qb_buffer_printf(out, "[%c]", byte);
        else
            qb_buffer_add_char(out, byte);
    }
}

/* Consumes the operands that follow @p keyword, which is LIKE or GLOB. */
static qbr_status add_pattern_match(qb_buffer *out, sql_token keyword, qb_span *remaining,
                                    qbr_error *error)
{
    const sql_token pattern = read_token(remaining);
    bool is_constant = pattern.type == SQL_TOKEN_STRING;
    char escape = '\0';
    if (sql_token_is(peek_token(*remaining), "escape")) {
        read_token(remaining);
        const sql_token token = read_token(remaining);
        is_constant &= token.type == SQL_TOKEN_STRING && token.text.size == 1;
        if (is_constant)
            escape = token.text.data[0];
    }
    const sql_token next = peek_token(*remaining);
    if (!is_constant || sql_token_is(next, "|"))
        return qb_fail(error, QBR_FAILED,
                       "on SQLite, %.*s needs one string as its pattern, and at most one "
                       "character after ESCAPE",
                       QB_SPAN_ARGS(keyword.text));
    qb_buffer_add_text(out, "GLOB '");
    if (sql_token_is(keyword, "like"))
        add_like_as_glob(out, pattern.text, escape);
    else
        qb_buffer_add_span(out, pattern.text);
    qb_buffer_add_char(out, '\'');
    return QBR_OK;
}

/* @p name is the text between double quotes. */
/* Returns the name in @p token, a closed name in double quotes. */
static qb_span unquote_name(sql_token token, qb_arena *arena)
{
    const char *text =
        qb_arena_copy(arena, (qb_span){token.text.data - 1, token.text.size + 2}).data;
    bool is_quoted = false;
    return qb_span_from_text(text ? sql_parse_name(&text, '\0', &is_quoted, arena) : "");
}

qbr_status sync_rewrite_sqlite_condition(const char **condition, sql_table *table, qbr_error *error)
{
    qb_buffer out = {0};
    qbr_status status = QBR_OK;
    for (qb_span remaining = qb_span_from_text(*condition);
         remaining.size > 0 && status == QBR_OK;) {
        if (sql_skip_separators(&remaining, &sql_sqlite.syntax))
            qb_buffer_add_char(&out, ' ');
        const char *start = remaining.data;
        const sql_token token = read_token(&remaining);
        if (sql_token_is(token, "like") || sql_token_is(token, "glob")) {
            status = add_pattern_match(&out, token, &remaining, error);
            continue;
        }
        status = check_token(token, remaining, table, error);
        if (*start == '"' && token.text.data + token.text.size < remaining.data)
            sql_add_quoted_name(&out, unquote_name(token, &table->arena), '`');
        else
            qb_buffer_add(&out, start, (size_t)(remaining.data - start));
    }
    *condition = qb_arena_take_text(&table->arena, &out);
    return status;
}
