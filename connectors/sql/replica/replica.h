/* Writes changes to the tables of a replica.
 *
 * Changes to a table on which no trigger or foreign key acts are merged: each key gets only
 * its last state, and the deletes and the upserts are each sent together. Other changes are applied
 * in order. */
#ifndef QB_SQL_REPLICA_REPLICA_H
#define QB_SQL_REPLICA_REPLICA_H

#include "base/vector.h"
#include "sql/replica/replica_table.h"
#include "sql/sink/insert.h"

/** A change to one row, or a truncation. */
typedef struct sql_edit {
    sql_replica_table *target;
    const qb_span *old_key; /* Of the row to delete or re-key, or nullptr. */
    const qb_span *new_key; /* Of `row`, or nullptr. */
    sql_row row;
    bool is_truncation;
    bool replaces_row; /* A row that has `new_key` is another row, and is deleted first. */
    bool is_new;       /* The replica is not expected to have `new_key`. */
    bool is_partial;   /* `row` omits values, which the row with `new_key` must have already. */
    bool is_duplicate; /* The change has already been applied. */
} sql_edit;

/** Set `inserter.session`, and zero the other members. */
typedef struct sql_replica {
    sql_inserter inserter;
    QB_VECTOR(struct key_state) states; /* The buffered last state of each key. */
    qb_index_vector slots;              /* A hash index of `states`. */
    qb_span_vector selected_keys;
    sql_row_vector selected_rows;
    /* The table whose upserts are all that `states` has, or nullptr. */
    const sql_replica_table *ordered_table;
} sql_replica;

/** Whether @p edit changes a key in a way that a delete and an insert would not reproduce. */
bool sql_edit_needs_key_update(const sql_edit *edit);

/** Whether a trigger or a foreign key acts on the changes of @p table. */
bool sql_has_side_effects(const sql_table *table);

/** Whether @p row has a value for each column of @p table that takes one. */
bool sql_row_is_complete(const sql_table *table, const sql_row *row);

/** Applies the @p edits in @p range. @p edits has one element for each item of a batch. */
qbr_status sql_replica_write(sql_replica *replica, const sql_edit *edits, qb_range range,
                             qbr_error *error);

/** The error of staging work, such as DDL, that an extended transaction prevents: see
 * qb_sink_ops.stage. */
static inline qbr_status sql_fail_open_transaction(qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OVERTAKEN,
                      "the replica's transaction must end first");
}

bool sql_keys_equal(const sql_table *table, const qb_span *a, const qb_span *b);

void sql_replica_free(sql_replica *replica);

#endif
