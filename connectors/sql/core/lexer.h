/* Tokenizes SQL that qbridge did not write: an option's value, or a trigger's source. */
#ifndef QB_SQL_CORE_LEXER_H
#define QB_SQL_CORE_LEXER_H

#include "base/error.h"
#include "base/span.h"
#include "sql/core/dialect.h"

typedef enum sql_token_type {
    SQL_TOKEN_END,
    SQL_TOKEN_WORD,
    SQL_TOKEN_QUOTED_NAME, /* For this and SQL_TOKEN_STRING, `text` excludes the quotes. */
    SQL_TOKEN_STRING,
    SQL_TOKEN_SYMBOL,
    SQL_TOKEN_OPEN_COMMENT /* An unterminated comment. Other comments are skipped. */
} sql_token_type;

typedef struct sql_token {
    sql_token_type type;
    qb_span text;
} sql_token;

/** Consumes white space and complete comments, and returns whether there were any. */
bool sql_skip_separators(qb_span *remaining, const sql_syntax *syntax);

/** Consumes and returns the next token of @p remaining. */
sql_token sql_read_token(qb_span *remaining, const sql_syntax *syntax);

/** Whether @p token is the keyword @p text, in any letter case, or the symbol @p text. */
bool sql_token_is(sql_token token, const char *text);

static inline bool sql_token_is_identifier(sql_token token)
{
    return token.type == SQL_TOKEN_WORD || token.type == SQL_TOKEN_QUOTED_NAME;
}

/** Whether @p token spells @p name, with or without quotes. */
bool sql_token_is_name(sql_token token, qb_span name);

/** Fails if @p fragment, the value of @p option, would comment out or escape from the enclosing
 * statement. @p fragment may be nullptr. */
qbr_status sql_check_fragment(const char *option, const char *fragment, const sql_syntax *syntax,
                              qbr_error *error);

#endif
