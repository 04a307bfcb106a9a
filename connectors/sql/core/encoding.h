/* Text that has no UTF-8 form.
 *
 * SQLite returns such text as stored, which is invalid UTF-8. PostgreSQL fails the whole
 * query and names the bytes of one character, and MariaDB returns a question mark. For those two, a
 * source wraps its column expressions so that the server marks such text with a token. */
#ifndef QB_SQL_CORE_ENCODING_H
#define QB_SQL_CORE_ENCODING_H

#include "sql/core/table.h"

/** The characters that the queries on one table replace. Must be zero-initialized. */
typedef struct sql_escapes {
    char token[16]; /* Random, so that no value contains the token. Empty until the first escape. */
    size_t count;   /* Of characters. */
    const char *escape;   /* A template that replaces the characters in the text {value}. */
    const char *unescape; /* A template that restores them. */
    const sql_column *original_columns;
    bool disables_conversion; /* The server's encoding is SQL_ASCII. */
    bool is_prepared;
} sql_escapes;

/** Wraps the columns of @p table that the server could convert wrongly without an error. Only the
 * first call has an effect. */
qbr_status sql_escapes_prepare(sql_escapes *escapes, sql_table *table, sql_session *session,
                               qbr_error *error);

/** If a query on @p table has just failed with @p failure because the server could not convert a
 * character, updates @p escapes and the column expressions to escape that character. Returns
 * whether the query should be retried. */
bool sql_escapes_handle_error(sql_escapes *escapes, sql_table *table,
                              const sql_connection *connection, const qbr_error *failure);

/** Defers the settings that @p escapes needs in the transaction of @p session. */
void sql_escapes_configure(const sql_escapes *escapes, sql_session *session);

/** Returns @p cells, or a copy in @p arena in which each @p token has become invalid UTF-8. */
const qb_span *sql_invalidate_tokens(const char *token, const qb_span *cells, size_t count,
                                     qb_arena *arena);

/** Returns false if @p cell is text that has no UTF-8 form. */
bool sql_cell_is_utf8(const qb_column *column, qb_span cell);

/** Fails with QBR_ITEM, naming the column and the bytes, if a cell has no UTF-8 form. */
qbr_status sql_check_utf8(const qb_column *columns, const qb_span *cells, size_t count,
                          qbr_error *error);

/** Returns @p text as UTF-8 in @p arena, with bytes that have no UTF-8 form written as <0x81>. */
qb_span sql_make_printable(qb_span text, qb_arena *arena);

#endif
