/* Prechecks a sink's batch for rows that violate a CHECK or foreign key constraint. */
#ifndef QB_SQL_SINK_PRECHECK_CONSTRAINTS_H
#define QB_SQL_SINK_PRECHECK_CONSTRAINTS_H

#include "core/batch.h"
#include "sql/sink/insert.h"

/** One worker's cache of a table's constraints. Must be zero-initialized. */
typedef struct sql_constraints {
    qb_arena arena;
    bool is_loaded;
    /* Matches violating rows. nullptr if there are no constraints, or the precheck is disabled. */
    const char *condition;
    sql_table input_table;  /* The item index, and then the columns that `condition` may use. */
    size_t *column_indexes; /* For each column of `input_table`, its index in the sink's table. */
} sql_constraints;

/** Rejects the items of @p batch that violate a constraint. @p rows has one element for each item.
 * Sets @p has_rejected if any item is rejected. */
qbr_status sql_precheck_constraints(sql_constraints *constraints, sql_inserter *inserter,
                                    const sql_row *rows, qb_batch *batch, bool *has_rejected,
                                    qbr_error *error);

void sql_constraints_free(sql_constraints *constraints);

#endif
