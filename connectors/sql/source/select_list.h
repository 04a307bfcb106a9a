/* The fields of --select: columns, renamed columns, and SQL expressions. */
#ifndef QB_SQL_SOURCE_SELECT_LIST_H
#define QB_SQL_SOURCE_SELECT_LIST_H

#include "sql/core/table.h"

typedef struct sql_field {
    qb_column column;      /* With the field's name. */
    const sql_column *sql; /* In the table, unless the field is an expression. */
} sql_field;

typedef QB_VECTOR(sql_field) sql_field_vector;

/** Appends the fields of the comma-separated @p list to @p out, and asks the database for the type
 * of each expression. They point into @p table. */
qbr_status sql_describe_fields(sql_session *session, sql_table *table, const char *list,
                               sql_field_vector *out, qbr_error *error);

/** Whether a term of @p order_by, which may be nullptr, is a number. That would refer to the select
 * list of qbridge's query, which is not that of --select. */
bool sql_has_position(const char *order_by, const sql_syntax *syntax);

/** Fails if the last query of @p session had a warning. In a query, MariaDB truncates an aggregate,
 * or returns NULL for an invalid argument, with only a warning that its driver does not report. */
qbr_status sql_check_select_warnings(sql_session *session, qbr_error *error);

#endif
