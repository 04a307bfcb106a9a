/* The table qbridge_binding, which names the source of each replica table in its schema.
 *
 * 1. A binding commits before any covered change, in a transaction of its own. So a sync of the
 *    replica that reads the binding after such a change was logged always finds that binding.
 * 2. The transaction that applies changes verifies their bindings before committing. */
#ifndef QB_SQL_REPLICA_BINDING_H
#define QB_SQL_REPLICA_BINDING_H

#include "message/change.h"
#include "sql/core/session.h"

#define SQL_BINDING_TABLE "qbridge_binding"

enum {
    SQL_BINDING_MAX_NAME = 255, /* Bytes in each member of a source but the lineage. */
    SQL_BINDING_MAX_LINEAGE = 4000
};

typedef struct sql_binding {
    bool exists;
    qb_change_source source; /* Each span that has a value ends in a NUL. */
} sql_binding;

/** Sets @p binding_table to the quoted name of the table in @p quoted_schema, which may be nullptr.
 * A missing table is created if @p create is set, and otherwise gives nullptr. The name is valid
 * until @p session is closed. */
qbr_status sql_binding_find_table(sql_session *session, const char *quoted_schema, bool create,
                                  const char **binding_table, qbr_error *error);

/** Reads the binding of @p target_table into @p arena, and fails on a newer format. `out->exists`
 * is false if @p binding_table is nullptr. */
qbr_status sql_binding_read(sql_session *session, const char *binding_table,
                            const char *target_table, sql_binding *out, qb_arena *arena,
                            qbr_error *error);

/** Like sql_binding_read(), for a table in @p schema, which is not quoted. Faster than
 * sql_binding_find_table(), but requires a dialect with `supports_capture`. */
qbr_status sql_binding_read_in_schema(sql_session *session, const char *schema,
                                      const char *target_table, sql_binding *out, qb_arena *arena,
                                      qbr_error *error);

/** Fails with QBR_CAUSE_OUTDATED unless the stored binding is @p expected. */
qbr_status sql_binding_verify(sql_session *session, const char *binding_table,
                              const char *target_table, const sql_binding *expected,
                              qbr_error *error);

/** Replaces @p expected with @p replacement and commits, on a session that has no transaction.
 * Fails with QBR_CAUSE_OUTDATED if another binding is stored. */
qbr_status sql_binding_replace(sql_session *session, const char *binding_table,
                               const char *target_table, const sql_binding *expected,
                               const sql_binding *replacement, qbr_error *error);

/** Returns whether a table with @p binding accepts changes from @p source. Database ids are
 * compared only if both have one, because version 0.1 sent none. */
bool sql_binding_accepts(const sql_binding *binding, const qb_change_source *source);

/** Updates @p binding for an accepted change from @p source. New values are copied to @p arena. */
void sql_binding_merge(sql_binding *binding, const qb_change_source *source, qb_arena *arena);

bool sql_binding_equals(const sql_binding *first, const sql_binding *second);

#endif
