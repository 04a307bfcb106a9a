/* The part of the loss guard that concerns the columns of the offered rows. */
#ifndef QB_SQL_SOURCE_UNSENT_COLUMNS_H
#define QB_SQL_SOURCE_UNSENT_COLUMNS_H

#include "sql/source/query.h"

/** Fails if deleting a row would lose a value that @p writer puts in no part of its message. */
qbr_status sql_check_columns_are_sent(const sql_query *query, const qb_row_writer *writer,
                                      qbr_error *error);

#endif
