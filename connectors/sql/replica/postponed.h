/* The changes of an extended transaction that could not be written yet.
 *
 * A change can fail although the state that follows it is valid: two rows exchange a unique value,
 * a row precedes the row that it references, or the source corrects the row later. So each key
 * keeps only its last change here, and those are retried until all are written. */
#ifndef QB_SQL_REPLICA_POSTPONED_H
#define QB_SQL_REPLICA_POSTPONED_H

#include "sql/replica/change_reader.h"

typedef struct sql_postponed_change {
    sql_edit edit;
    sql_change_label label;
    uint64_t prefix_count;
    const char *rejection; /* Set if the change can only be replaced. */
    qb_span index_key;     /* "No value" if only a truncation replaces the change. */
    bool is_barrier;       /* No later change of its table can be written first. */
    bool is_evicted; /* The table's row has been deleted, and `edit.row` has all its columns. */
    bool is_removed; /* Written or replaced. */
} sql_postponed_change;

typedef struct sql_postponed_table {
    sql_replica_table *target;
    const sql_column_set *column_set;
    bool is_abandoned; /* Some of its changes were discarded, so only a truncation can replace them.
                        */
} sql_postponed_table;

/** Must be zero-initialized. */
typedef struct sql_postponed {
    QB_VECTOR(sql_postponed_change) changes; /* In the order of the queue. */
    QB_VECTOR(sql_postponed_table) tables;
    qb_index_vector slots; /* A hash index of `changes`. */
    size_t count;          /* Of the changes that are not removed. */
    size_t byte_count;     /* Approximate. */
    qb_arena arena;
} sql_postponed;

/** Adds a copy of @p edit, and removes the changes that it replaces. A change of key is added as a
 * delete and an insert, which gets those columns of @p stored_row that it lacks. If @p stored_row
 * is nullptr, the change stays an update, which only a truncation replaces. */
qbr_status sql_postpone_edit(sql_postponed *postponed, const sql_edit *edit,
                             const sql_change_details *details, const sql_row *stored_row,
                             qbr_error *error);

void sql_remove_postponed(sql_postponed *postponed, sql_postponed_change *change);

/** Adds to the row of @p change those columns of @p row that it lacks. */
void sql_complete_postponed_row(sql_postponed *postponed, sql_postponed_change *change,
                                const sql_row *row);

/** Discards the changes of the table of @p change, which is kept as a rejected change. */
void sql_abandon_table(sql_postponed *postponed, sql_postponed_change *change,
                       const char *rejection);

/** Frees the memory of the removed changes, which invalidates all pointers to changes. */
qbr_status sql_compact_postponed(sql_postponed *postponed, qbr_error *error);

void sql_postponed_free(sql_postponed *postponed);

#endif
