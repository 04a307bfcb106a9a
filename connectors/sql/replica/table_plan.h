/* What one announced table needs in the replica: DDL, or a correction by the user. */
#ifndef QB_SQL_REPLICA_TABLE_PLAN_H
#define QB_SQL_REPLICA_TABLE_PLAN_H

#include "sql/replica/announced_tables.h"
#include "sql/replica/ddl.h"
#include "sql/replica/routing.h"

typedef struct sql_problem {
    const char *text; /* Starts with the source table's name. */
    const char *hint;
    bool is_warning;
} sql_problem;

typedef struct sql_table_plan {
    sql_announced_table table;
    const sql_target *target; /* nullptr if the table is missing or unusable. */
    sql_table_name new_name;  /* Its `table` is nullptr unless the plan creates the table. */
    bool is_bound;            /* The replica's table has received a change. */
    /* A change that fails can be replaced by a later one, so a mismatch that fails every change
     * with a row is only a warning. */
    bool postpones_changes;
    bool has_error;
    sql_rows ancestors; /* Of `target`, unless it is bound and not truncated: see
                           replica/ancestors.sql. */
    QB_VECTOR(sql_problem) problems;
    sql_ddl_vector statements;
    /* If it has a text, the change waits for a truncation with a key that fits. It is not among
     * `problems`. */
    sql_mismatch key_mismatch;
} sql_table_plan;

/** Returns the source that a change of @p table would have. */
qb_change_source sql_get_announced_source(const sql_router *router,
                                          const sql_announced_table *table, qb_arena *arena);

/** Fills @p plan, in which only `table` and `postpones_changes` are set. Changes nothing in the
 * database. */
qbr_status sql_plan_table(sql_table_plan *plan, sql_router *router, qb_arena *arena,
                          qbr_error *error);

/** Discards @p plan, or adds an error, if @p earlier has the same table of the replica, or if one's
 * table is a partition of the other's. */
void sql_check_shared_target(sql_table_plan *plan, const sql_table_plan *earlier,
                             const sql_dialect *dialect, qb_arena *arena);

void sql_table_plan_free(sql_table_plan *plan);

#endif
