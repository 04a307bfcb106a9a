/* Inserts rows. Adjacent rows with the same column set are sent together. */
#ifndef QB_SQL_SINK_INSERT_H
#define QB_SQL_SINK_INSERT_H

#include "base/vector.h"
#include "sql/sink/row.h"

enum {
    SQL_MAX_QUEUED = 64 /* Statements in one round trip. */
};

/** Which partial rows are tried as an UPDATE before an insert: see partial_row.h. */
typedef enum sql_update_first {
    SQL_UPDATE_FIRST_NEVER,
    SQL_UPDATE_FIRST_IF_NEEDED, /* If the upsert is certain to fail, or would fire a trigger. */
    SQL_UPDATE_FIRST_ALWAYS
} sql_update_first;

/** The insert state of one worker. Set the first three members and zero the others. */
typedef struct sql_inserter {
    sql_session *session;
    const sql_table *table;
    sql_conflict_policy conflict;
    bool assigns_text_keys; /* An update also assigns a text key, whose collation may ignore the
                             * difference.
                             */
    sql_update_first update_first;

    size_t discarded_count;  /* In the last sql_insert_rows(). */
    bool locates_failed_row; /* A savepoint is set, so a failed statement may keep some of its rows.
                              */
    bool may_defer;          /* Lets the next sql_insert_rows() use sql_defer_change(). Stays set if
                              * that call deferred the insert. */
    size_t
        failed_index_hint; /* After an item error, the index of the probable cause, or SIZE_MAX. */

    size_t queued_count;
    sql_builder builders[SQL_MAX_QUEUED];
    sql_statement statements[SQL_MAX_QUEUED];
    struct {
        const sql_row *first;
        size_t count;
    } row_ranges[SQL_MAX_QUEUED];
    bool uses_conflict_clause; /* For the current group of rows. */
    /* Unless nullptr, receives the expected columns from INSERT ... RETURNING. */
    sql_rows *returned_rows;
    sql_effect returning_effect; /* The expected effect of that statement. */
    qb_buffer scratch;
    QB_VECTOR(const qb_span *) row_cells;
    qb_arena arena; /* Parameters of the statements that are queued. */
} sql_inserter;

qbr_status sql_insert_rows(sql_inserter *inserter, const sql_row *rows, size_t count,
                           qbr_error *error);

/** Like sql_insert_rows() for one row, and unless that is discarded sets @p stored_cells to each
 * column of the stored row, in @p arena. */
qbr_status sql_insert_and_return(sql_inserter *inserter, const sql_row *row,
                                 const qb_span **stored_cells, qb_arena *arena, qbr_error *error);

/** Appends a query that returns @p rows, which are of @p table and have one column set. Its
 * parameters are valid until the next insert. With @p is_compared, integers are typed as
 * integers. */
void sql_add_rows(sql_inserter *inserter, sql_builder *builder, const sql_table *table,
                  const sql_row *rows, size_t count, bool is_compared);

/** Whether an update also assigns a column of the key, since two of its values can differ and still
 * compare equal. */
bool sql_update_assigns_key_column(const sql_inserter *inserter, size_t column_index);

/** Sets @p found to whether the table has a row with @p key. */
qbr_status sql_look_up_key(sql_inserter *inserter, const qb_span *key, bool *found,
                           qbr_error *error);

/** Sets @p found if the table has a row with the key of @p row, and updates that row under
 * SQL_CONFLICT_UPDATE. */
qbr_status sql_resolve_conflict(sql_inserter *inserter, const sql_row *row, bool *found,
                                qbr_error *error);

/** Reads the columns for which @p row has expected cells, from the row that has @p key. */
qbr_status sql_select_expected_columns(sql_inserter *inserter, const sql_row *row,
                                       const qb_span *key, sql_rows *out, qbr_error *error);

/** Rejects the items whose keys exist in @p table, if that is certain to fail their inserts.
 * @p rows has one element for each item. Sets @p has_rejected if any item is rejected. */
qbr_status sql_precheck_keys(sql_session *session, const sql_table *table, const sql_row *rows,
                             qb_batch *batch, bool *has_rejected, qbr_error *error);

/** Fails with QBR_ITEM if a row still has any of the @p key_count @p keys after @p operation should
 * have removed them. Only a trigger can cause that, so a table without triggers is not queried. */
qbr_status sql_check_keys_removed(sql_session *session, const sql_table *table, const qb_span *keys,
                                  size_t key_count, sql_operation operation, qbr_error *error);

/** Updates the row that has @p key, if any, to the values and the key of @p row. */
qbr_status sql_update_key(sql_inserter *inserter, const qb_span *key, const sql_row *row,
                          qbr_error *error);

void sql_inserter_free(sql_inserter *inserter);

#endif
