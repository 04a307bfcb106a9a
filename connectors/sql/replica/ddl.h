/* The statements of --create-tables. None drops or narrows anything. */
#ifndef QB_SQL_REPLICA_DDL_H
#define QB_SQL_REPLICA_DDL_H

#include "sql/replica/column_types.h"

typedef QB_VECTOR(const char *) sql_ddl_vector;

/** The statements for one table. Set every member except `statements`. */
typedef struct sql_ddl {
    sql_session *session;
    const sql_mapping *mapping;
    sql_type_request types;
    qb_arena *arena;
    sql_ddl_vector statements; /* In `arena`. The caller frees the vector. */
} sql_ddl;

/** Whether this file can write statements for @p dialect. */
bool sql_ddl_is_supported(const sql_dialect *dialect);

/** Returns why a table or a column cannot have @p name, as the end of a sentence, or nullptr. */
const char *sql_ddl_check_name(const sql_dialect *dialect, const char *name);

/** Returns the name that @p column gets in the replica. */
const char *sql_ddl_get_column_name(const sql_ddl *ddl, const sql_column_definition *column);

/** Adds the statements that create the table @p name, and its schema if @p creates_schema. */
void sql_ddl_create_table(sql_ddl *ddl, sql_table_name name, bool creates_schema);

void sql_ddl_add_column(sql_ddl *ddl, const sql_table *table, const sql_column_definition *column);

/** Adds a statement that gives the column at @p index a type that also holds the values of
 * @p source, if --create-tables made that column and there is such a type. */
qbr_status sql_ddl_widen_column(sql_ddl *ddl, const sql_table *table, size_t index,
                                const sql_column_definition *source, qbr_error *error);

/** Whether the type of @p current would pad, encode or normalize values of @p source, unlike the
 * type that --create-tables gives @p source. */
bool sql_ddl_changes_values(const sql_ddl *ddl, const sql_column_definition *current,
                            const sql_column_definition *source);

/** Adds a statement that makes the column at @p index text, if --create-tables made that column and
 * it is outside the key. */
qbr_status sql_ddl_convert_to_text(sql_ddl *ddl, const sql_table *table, size_t index,
                                   qbr_error *error);

/** Whether that statement turns each value into what an apply stores in a text column. */
bool sql_ddl_keeps_text_format(const sql_ddl *ddl, const sql_table *table, size_t index);

/** Runs @p statements, in one transaction where the database permits. */
qbr_status sql_ddl_execute(sql_session *session, const sql_ddl_vector *statements,
                           qbr_error *error);

#endif
