/* An explicit value for a serial or identity column does not advance the column's sequence, which
 * would later generate the same value. So qbridge advances the sequence, never backwards. */
#ifndef QB_SQL_SINK_SEQUENCE_H
#define QB_SQL_SINK_SEQUENCE_H

#include "sql/sink/row.h"

/** Whether @p column_set has a column with a sequence. */
bool sql_has_sequence_value(const sql_table *table, const sql_column_set *column_set);

typedef enum sql_key_origin {
    SQL_KEY_FROM_ROW, /* Or from defaults that use no sequence. */
    SQL_KEY_FROM_SEQUENCE,
    SQL_KEY_FROM_UNKNOWN_SEQUENCE /* See sql_column.has_unknown_sequence. */
} sql_key_origin;

/** Returns the origin of the key of rows with @p column_set. */
sql_key_origin sql_get_key_origin(const sql_table *table, const sql_column_set *column_set);

/** Fails if @p column has a sequence that the role may not advance. */
qbr_status sql_check_sequence_privilege(const sql_session *session, const sql_column *column,
                                        qbr_error *error);

/** Fails if @p column_set has a column whose sequence the role may not advance. */
qbr_status sql_check_sequence_privileges(const sql_session *session, const sql_table *table,
                                         const sql_column_set *column_set, qbr_error *error);

/** Advances each sequence past the values of @p rows, which have one column set and have been
 * stored. */
qbr_status sql_advance_sequences(sql_session *session, const sql_table *table, const sql_row *rows,
                                 size_t row_count, qbr_error *error);

/** In a transaction, advances the sequence @p quoted past @p value. Fails if @p is_denied. */
qbr_status sql_advance_sequence(sql_session *session, const char *quoted, bool is_denied,
                                int64_t value, qbr_error *error);

/** Advances the sequences of the key past every value that the table has. */
qbr_status sql_advance_key_sequences(sql_session *session, const sql_table *table,
                                     qbr_error *error);

#endif
