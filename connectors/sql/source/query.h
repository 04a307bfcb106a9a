/* The statements of a table source.
 *
 * A claim selects and locks rows, and a second statement deletes or updates exactly those rows.
 * There are two ways to find rows, both linear in the size of the table: continuing after the last
 * key, or, with no key or with --order-by, reading a list of rows that is built once for each
 * pass. */
#ifndef QB_SQL_SOURCE_QUERY_H
#define QB_SQL_SOURCE_QUERY_H

#include "sql/core/document_schema.h"
#include "sql/core/encoding.h"
#include "sql/core/endpoints.h"
#include "sql/core/table.h"

#define SQL_COPY_COLUMN_PREFIX "qbridge_"
/** In a query of sql_child_selection, the alias of the table that is read. */
#define SQL_ROW_ALIAS "qbridge_table"

typedef struct sql_query {
    const sql_table *table;
    const sql_source_options *options;
    const sql_dialect *dialect;
    qb_arena arena;
    /* `table`, or `row_id_table`, whose key is the row id. "The key" of a query is this table's. */
    const sql_table *scan_table;
    sql_table row_id_table;
    const struct sql_query *original; /* If this query reads a copy of that query's rows. */
    bool has_unique_key;              /* The key identifies every row. */
    bool reuses_keys;                 /* A new row gets the highest remaining key plus 1. */
    bool matches_row_ids;             /* A locator is a value of the dialect's `match_row_ids`. */
    bool has_json;                    /* A column that is sent is of kind QB_JSON. */
    bool uses_list;
    bool lists_keys; /* The list has keys instead of locators, which an update can change. */
    bool has_blocks; /* A log on PostgreSQL: see schemas/postgresql/sync/log.sql. */
    bool can_have_packed_rows; /* See packed_rows.h. */
    bool is_bounded;           /* A pass starts after the key `lower_bound`: see scan_bound.h. */
    int64_t lower_bound;
    const char *limit;
    const char *join_hint; /* Follows an included table in a join with its parents. Or nullptr. */
    size_t max_rows;       /* In one statement. */

    /* The cells of a claimed row: the columns that are sent, other required columns, an optional
     * row id, and last, if `is_capped`, the total size of the row's long values. */
    size_t sent_count;
    size_t selected_count;
    size_t width;
    bool is_capped;
    /* Unless 0, a row with a larger cell cannot fit in a message, and may be read only in part. */
    size_t max_cell_size;
    qb_column *columns;       /* `selected_count` elements. */
    const sql_column **cells; /* The same columns, and the row id. */
    size_t label_cell;        /* The index in `cells` of the value that labels a row in reports. */
    size_t *key_cells;        /* The indexes of the key. */
    size_t *locator_cells;    /* The indexes of the row's locator: the key, or else the row id. */
    size_t locator_width;
    sql_column row_id;
    sql_escapes escapes; /* Changed only by a claim. */
} sql_query;

/** Locators of rows, `locator_width` cells each. */
typedef struct sql_locators {
    const qb_span *cells;
    size_t count;
    qb_buffer *scratch; /* Must stay valid until the statement has run. */
} sql_locators;

/** Returns the number of cells for each row in the list. */
static inline size_t sql_get_list_width(const sql_query *query)
{
    return query->lists_keys ? query->scan_table->key_count : query->locator_width;
}

/** Options for selecting rows. */
typedef struct sql_select_options {
    bool lock;
    /* Unless 0, a query with `is_capped` returns NULL for a long value of more than this many
     * bytes. This bounds the memory of a driver that buffers the whole result. */
    size_t size_cap;
} sql_select_options;

/** Plans what to select, into a zeroed @p query. */
qbr_status sql_query_plan(sql_query *query, sql_session *session, sql_table *table,
                          const sql_source_options *options, qbr_error *error);

/** Selects up to @p limit rows in key order, after the key @p after unless that is nullptr. */
void sql_query_select_after(const sql_query *query, sql_builder *builder, const qb_span *after,
                            size_t limit, sql_select_options select_options);

/** Selects the cells of all rows in the user's order, each named SQL_COPY_COLUMN_PREFIX and its
 * index. */
void sql_query_select_all(const sql_query *query, sql_builder *builder);

/** Selects the locators of up to @p limit rows (0 for all) in the user's order. */
void sql_query_select_list(const sql_query *query, sql_builder *builder, uint64_t limit);

/** Selects the first key that matches --where, and that exceeds @p *bound unless that is nullptr.
 */
void sql_query_select_first_key(const sql_query *query, sql_builder *builder, const int64_t *bound);

/** Selects the listed @p rows that still match --where. */
void sql_query_select_listed(const sql_query *query, sql_builder *builder, sql_locators rows,
                             sql_select_options select_options);

/** Selects the locators of the claimed @p rows that satisfy @p condition. */
void sql_query_select_locators(const sql_query *query, sql_builder *builder, sql_locators rows,
                               const char *condition);

/** The rows that reference some rows of a parent table. */
typedef struct sql_child_selection {
    const sql_document_link *link;
    const sql_query *parent_query;
    sql_locators parents;
    bool locks_rows;
    size_t limit;
} sql_child_selection;

/** Selects the cells of each row of @p selection, and then its parent's locator, in key order. */
void sql_query_select_children(const sql_query *query, sql_builder *builder,
                               sql_child_selection selection);

/** Selects the number of rows of @p selection. */
void sql_query_count_children(const sql_query *query, sql_builder *builder,
                              sql_child_selection selection);

/** Selects the total size of the long values of the rows of @p selection. */
void sql_query_measure_children(const sql_query *query, sql_builder *builder,
                                sql_child_selection selection);

/** Deletes or updates the claimed @p rows. If the dialect has RETURNING, an update returns "1" for
 * each row that still matches --where. */
void sql_query_remove(const sql_query *query, sql_builder *builder, sql_locators rows);

/** Deletes all rows with keys in (@p after, @p last], without waiting for a lock. */
void sql_query_remove_range(const sql_query *query, sql_builder *builder, const qb_span *after,
                            const qb_span *last);

/** For a dialect without RETURNING: counts the updated @p rows that still match --where, and those
 * that their locators still find. */
void sql_query_recheck(const sql_query *query, sql_builder *builder, sql_locators rows);

void sql_query_count(const sql_query *query, sql_builder *builder);

void sql_query_free(sql_query *query);

#endif
