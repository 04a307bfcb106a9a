/* A source's triggers and foreign key actions have already had their effect, and the sync sends the
 * result. Firing the replica's as well would make it differ from the source, so they are disabled.
 *
 * If the role or the database cannot disable one, `target->side_effect` names it. Each row is then
 * read back, and the database's count of writes must show that no other row has changed. A table
 * for which that count proves nothing is refused. */
#ifndef QB_SQL_REPLICA_SIDE_EFFECTS_H
#define QB_SQL_REPLICA_SIDE_EFFECTS_H

#include "sql/replica/replica_table.h"

/** Sets the members of @p target that describe its side effects, and clears the traits of its table
 * that no longer apply. `needs_replica_role` is set if each transaction must disable them, and
 * `has_enforced_constraints` if the role may not. */
qbr_status sql_disable_side_effects(sql_session *session, sql_replica_table *target,
                                    qbr_error *error);

/** Disables the side effects for the current transaction of a target that `needs_replica_role`. */
qbr_status sql_set_replica_role(sql_session *session, qbr_error *error);

/** Disables foreign keys for the whole of @p session, if its database can. */
qbr_status sql_disable_foreign_keys(sql_session *session, qbr_error *error);

/** Defers the deferrable constraints, for a target that `has_enforced_constraints`. */
void sql_defer_constraints(sql_session *session);

/** Checks the deferred constraints, and fires the deferred triggers, where the database can do so
 * before the commit. @p side_effect is that of any target of the transaction, or nullptr. */
qbr_status sql_check_deferred(sql_session *session, const char *side_effect, qbr_error *error);

/** Sets the hint of @p error to how a side effect or a foreign key can be disabled. */
void sql_set_side_effect_hint(const sql_session *session, qbr_error *error);

typedef struct sql_write_counts {
    int64_t reported; /* By the database. */
    int64_t own;
} sql_write_counts;

/** These enclose statements that may fire @p side_effect, and do nothing if that is nullptr.
 * sql_end_effect_check() fails with QBR_ITEM if anything else has written to a table. */
qbr_status sql_begin_effect_check(sql_session *session, const char *side_effect,
                                  sql_write_counts *counts, qbr_error *error);
qbr_status sql_end_effect_check(sql_session *session, const char *side_effect,
                                const sql_write_counts *counts, qbr_error *error);

/** Fails with QBR_CAUSE_OUTDATED if @p target has gained a trigger on MariaDB, where the version of
 * a table does not cover its triggers. A write to the table keeps the result valid until the
 * transaction ends. */
qbr_status sql_check_no_new_trigger(sql_session *session, const sql_replica_table *target,
                                    qbr_error *error);

#endif
