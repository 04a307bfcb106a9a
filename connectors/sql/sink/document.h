/* Stores the children of a take's rows: see core/document_schema.h.
 *
 * To the reader of a table's rows, each included table is one more column, of JSON. So a field
 * reaches it like any other column, also through --map. The message decides which row is a child's
 * parent, and a foreign key between the two tables, if there is one, is filled from that row. */
#ifndef QB_SQL_SINK_DOCUMENT_H
#define QB_SQL_SINK_DOCUMENT_H

#include "message/row.h"
#include "sql/core/document_schema.h"
#include "sql/sink/insert.h"

typedef struct sql_staged_row {
    sql_row row;
    /* Unless nullptr, the foreign key of `row` must be resolved when its parent has been stored. */
    const sql_document_link *unresolved_link;
    const qb_span *parent_key; /* Then the message's values of the columns that it references. */
    size_t parent_index;       /* In the parent's level. */
    bool needs_stored_cells; /* The table may generate or change a value that a child references. */
    bool is_discarded;
    const qb_span *stored_cells; /* With `needs_stored_cells`, each column after the insert. */
} sql_staged_row;

/** One table of the document. */
typedef struct sql_sink_level {
    const sql_table *table;
    /* The columns of `table`, and then one for each table that a row can contain. */
    qb_column *columns;
    size_t column_count;
    size_t *child_levels; /* For each of those further columns. */
    qb_row_reader reader; /* Unused by the root. */
    qb_field_vector elements;
    qb_span *cells;
    bool *has_value;

    /* For the current batch. The rows are in the order of their items. */
    QB_VECTOR(sql_staged_row) rows;
    const sql_column_set *column_set;

    /* For the current document. */
    bool is_open;                             /* One of its rows is being read. */
    size_t read_count;                        /* Of its rows. */
    qb_span types_header;                     /* A list of that one header, or "no value". */
    QB_VECTOR(struct row_header) row_headers; /* Sorted by row. */
    size_t row_header_index;                  /* Of the first that no row has read. */
} sql_sink_level;

/** The state of one worker. Must be zero-initialized. */
typedef struct sql_document_sink {
    const sql_document_schema *schema;
    sql_sink_level *levels;
    size_t level_count; /* 0 if the job has no --include. */
    qb_arena arena;
    sql_conflict_policy conflict;
    sql_row_vector selected_rows;
} sql_document_sink;

/* document_stage.c */

/** Plans a zeroed @p out for @p schema, which has tables. */
qbr_status sql_document_sink_plan(sql_document_sink *out, const sql_document_schema *schema,
                                  const qb_mapping_options *mapping, sql_conflict_policy conflict,
                                  bool allows_rounding, qbr_error *error);

void sql_document_sink_begin_batch(sql_document_sink *sink);

/** Stages @p root and its descendants, whose fields follow the table's columns in @p cells and
 * @p has_value. Fails with QBR_ITEM if one of them is invalid, and the caller then rejects the
 * item. */
qbr_status sql_stage_document(sql_document_sink *sink, sql_session *session, const sql_row *root,
                              const qb_span *cells, const bool *has_value, qb_batch *batch,
                              qbr_error *error);

void sql_document_sink_free(sql_document_sink *sink);

/* document_insert.c */

/** Inserts the staged documents of the unrejected items in @p range. Sets `discarded_count` of
 * @p inserter to the number of documents that were discarded. */
qbr_status sql_insert_documents(sql_document_sink *sink, sql_inserter *inserter, qb_batch *batch,
                                qb_range range, qbr_error *error);

#endif
