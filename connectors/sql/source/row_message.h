/* Converts a row that a query has read to a message. */
#ifndef QB_SQL_SOURCE_ROW_MESSAGE_H
#define QB_SQL_SOURCE_ROW_MESSAGE_H

#include "base/utf8.h"
#include "message/row.h"
#include "sql/source/query.h"

/** Like qb_row_write(), and names the column and the bytes of text that has no UTF-8 form. */
static inline qbr_status sql_write_row_message(const sql_query *query, qb_row_writer *writer,
                                               const qb_span *cells, qb_message *message,
                                               qb_arena *arena, qbr_error *error)
{
    const qbr_status status = qb_row_write(writer, cells, message, arena, error);
    /* The writer validates strings, but copies a JSON value verbatim. */
    const bool may_be_invalid = status == QBR_ITEM || (status == QBR_OK && query->has_json &&
                                                       !qb_utf8_is_valid(message->body));
    return may_be_invalid &&
                   sql_check_utf8(query->columns, cells, query->sent_count, error) != QBR_OK
               ? QBR_ITEM
               : status;
}

#endif
