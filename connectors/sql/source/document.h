/* The children of an offer's rows: see core/document_schema.h.
 *
 * 1. A table's rows are read, and locked, after those of its parent are locked. Adding a child
 *    needs a lock on its parent row, so no child is added between the read and the commit.
 * 2. The database joins children to parents, so a child is found by the foreign key's own
 *    equality.
 * 3. Children are deleted before their parents, with exact counts. So no cascade has any effect.
 * 4. Where a writer can evade 1, a second session counts the children after the deletes. It sees
 *    each committed row that the transaction has deleted, so also one that a cascade has deleted.
 *
 * A source with children has one worker, so the state of its batch is here too. */
#ifndef QB_SQL_SOURCE_DOCUMENT_H
#define QB_SQL_SOURCE_DOCUMENT_H

#include "message/row.h"
#include "sql/core/document_schema.h"
#include "sql/source/loss_guard.h"
#include "sql/source/query.h"

/** Ends a list of rows. */
constexpr size_t SQL_NO_ROW = SIZE_MAX;

typedef struct sql_document_row {
    qb_span body;
    qb_span value_headers;
    const qb_span *locator;
    const qb_span *foreign_key; /* Its cells, if the level has `deletes_by_foreign_key`. */
    size_t item_index;
    size_t parent_index; /* In the parent's level. */
    size_t next_index;   /* Of the next row that has the same parent, or SQL_NO_ROW. */
} sql_document_row;

/** One table of the document. The root uses only `query`, `rows` and `selected_indexes`. */
typedef struct sql_document_level {
    sql_query *query;
    const sql_document_link *link;
    sql_source_options options;
    sql_query own_query;
    qb_row_writer *writer;
    qb_span field_prefix; /* Precedes the array of its rows, in a parent's body. */
    size_t min_row_size;
    bool needs_measuring; /* A driver that buffers results could return long values. */
    bool has_wide_cells;
    bool deletes_by_foreign_key;
    sql_loss_watch loss_watch;

    /* For the current batch. */
    QB_VECTOR(sql_document_row) rows;
    size_t *first_indexes; /* For each row of the parent's level, its first row or SQL_NO_ROW. */
    qb_span types_header;
    size_t written_count; /* In the current document. */
    qb_index_vector selected_indexes;
} sql_document_level;

/** Must be zero-initialized. */
typedef struct sql_documents {
    const sql_document_schema *schema;
    sql_document_level *levels; /* One for each table of `schema`. */
    size_t level_count;         /* 0 if the job has no --include. */
    qb_arena plan_arena;
    qb_arena batch_arena;
    sql_builder builder;
    qb_buffer scratch;
    qb_span_vector cells;
} sql_documents;

/* document_plan.c */

/** Whether the table at @p index must be located by its key. Deleting a descendant can fire a
 * trigger that updates the row, which changes its row id. */
bool sql_needs_stable_locator(const sql_document_schema *schema, size_t index);

/** Finds each table's parent, and makes @p root_watch accept the cascades to the children. */
qbr_status sql_link_documents(sql_documents *out, const sql_document_schema *schema,
                              sql_loss_watch *root_watch, qbr_error *error);

/** Plans the children of the rows of @p root, and fails unless they can be moved safely. */
qbr_status sql_plan_documents(sql_documents *documents, sql_session *session, sql_query *root,
                              qbr_error *error);

/** Like sql_escapes_handle_error(), for the included tables. */
bool sql_escape_children(sql_documents *documents, const sql_connection *connection,
                         const qbr_error *failure);

void sql_documents_free(sql_documents *documents);

/* document_read.c */

typedef struct sql_document_claim {
    qb_batch *batch;
    const qb_span *locators; /* An item's `source_index` is an index here. */
    bool locks_rows;
    size_t max_bytes;  /* For a batch of several items. */
    bool is_too_large; /* The result: the batch must be claimed again, with fewer rows. */
} sql_document_claim;

/** Adds its children to the message of each item. Rejects an item that has an invalid child, or
 * that is far too large by itself. */
qbr_status sql_read_documents(sql_documents *documents, sql_session *session,
                              sql_document_claim *claim, qbr_error *error);

/* document_write.c */

/** Nests the rows that have been read in the messages of @p batch. */
qbr_status sql_write_documents(sql_documents *documents, qb_batch *batch, qbr_error *error);

/* document_removal.c */

/** Deletes the descendants of the unrejected items in @p range. */
qbr_status sql_delete_children(sql_documents *documents, sql_session *session,
                               const qb_batch *batch, qb_range range, qbr_error *error);

/** Whether the deletes must be followed by sql_check_cascades(). */
bool sql_needs_cascade_check(const sql_documents *documents);

/** Fails with QBR_TRANSIENT if @p observer, which is outside the transaction, sees more children
 * than the last sql_delete_children() deleted. The parents have been deleted since. */
qbr_status sql_check_cascades(sql_documents *documents, sql_session *observer, qbr_error *error);

#endif
