/* Finds and creates the tables that qbridge keeps in a user's database. */
#ifndef QB_SQL_CORE_SYSTEM_TABLE_H
#define QB_SQL_CORE_SYSTEM_TABLE_H

#include "sql/core/session.h"

typedef struct sql_system_table {
    const char *name;
    const char *file;         /* Its definition, in each dialect's directory under schemas/. */
    bool ignores_search_path; /* Use only the specified schema, and never an unqualified name. */
    bool is_updated;          /* Its users need UPDATE, and not DELETE. */
} sql_system_table;

/** Finds @p table, which is created if @p create is set. Sets @p quoted to its name, which is valid
 * until @p session is closed. @p schema may be nullptr. */
qbr_status sql_system_table_find(sql_session *session, const sql_system_table *table,
                                 const char *schema, bool create, const char **quoted,
                                 qbr_error *error);

/** Appends the statement that creates @p table in @p schema (or nullptr), on one line. */
void sql_system_table_format_definition(const sql_dialect *dialect, const sql_system_table *table,
                                        const char *schema, qb_buffer *out);

/** Appends the statements that the database's owner must run if @p session may not create
 * @p table. */
void sql_system_table_format_hint(const sql_session *session, const sql_system_table *table,
                                  const char *schema, qb_buffer *out);

/** Runs @p definition, which creates the table @p name, and revokes the privileges that the
 * database grants on that table by default. If a subscriber would stop at the new table, creates
 * nothing and fails with QBR_CAUSE_REFUSED. @p schema may be nullptr. The session must have no
 * transaction. */
qbr_status sql_system_table_create(sql_session *session, const char *schema, const char *name,
                                   const char *definition, qbr_error *error);

/** Fails with QBR_CAUSE_REFUSED if the session's transaction has created the table @p name, and a
 * subscriber would stop at its first row. The caller rolls back. @p schema may be nullptr. The hint
 * includes @p definition, on one line. */
qbr_status sql_system_table_check_publications(sql_session *session, const char *schema,
                                               const char *name, const char *definition,
                                               qbr_error *error);

/** Returns @p text, in @p arena, for the inside of PostgreSQL's E'...'. The result has no dollar
 * sign, and so cannot end a dollar-quoted body. nullptr counts as empty. */
const char *sql_escape_literal(const char *text, qb_arena *arena);

/** Fails because the table @p quoted has @p found_format rather than @p supported_format. */
qbr_status sql_system_table_fail_format(const char *quoted, qb_span found_format,
                                        const char *supported_format, qbr_error *error);

#endif
