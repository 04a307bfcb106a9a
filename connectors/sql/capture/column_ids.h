/* Decides whether a column's name still denotes the same column. --columns and --where refer to
 * columns by name, and DDL can give such a name to a column that they exclude. */
#ifndef QB_SQL_CAPTURE_COLUMN_IDS_H
#define QB_SQL_CAPTURE_COLUMN_IDS_H

#include "sql/capture/selection_options.h"

/** What the catalog has to identify a column. A member that the database lacks is "no value". */
typedef struct sync_column_id {
    qb_span name;
    qb_span table_id;
    qb_span number;  /* Unique among all columns that the table `table_id` has ever had. */
    qb_span version; /* Changes at least when the column is renamed. */
    qb_span type;
} sync_column_id;

/** The columns of a table, in order. */
typedef struct sync_column_ids {
    sync_column_id *items;
    size_t count;
} sync_column_ids;

/** Sets @p out to a record of the ids of the table's columns, in @p arena, or to nullptr if the
 * table does not exist. @p schema and @p name are unquoted. */
qbr_status sync_read_column_ids(sql_session *session, const char *schema, const char *name,
                                const char **out, qb_arena *arena, qbr_error *error);

/** Sets `table->column_ids`. */
qbr_status sync_read_table_ids(sync_log *log, sync_table *table, qbr_error *error);

/** Parses @p record, which may be "no value". Sets `arena->failed` if out of memory. */
sync_column_ids sync_parse_column_ids(qb_span record, qb_arena *arena);

/** Returns the index of the column that @p name resolves to, or `ids.count`. */
size_t sync_find_column_id(sync_column_ids ids, qb_span name);

/** Whether the name of the column at @p index of @p stored may denote another column in @p current.
 * False if @p current has no column of that name. */
bool sync_is_column_replaced(sync_column_ids stored, size_t index, sync_column_ids current);

/** Returns the sync_selection_option flags of the options in @p layout that refer to @p name. */
unsigned sync_get_referring_options(const sql_dialect *dialect, const sync_layout *layout,
                                    qb_span name, qb_arena *arena);

/** The evidence on the columns that some changes of a table were logged with. */
typedef struct sync_logged_columns {
    const char *current_ids; /* From sync_read_column_ids(), after the changes were read. */
    qb_span column_set;      /* Of the changes, or "no value" if unknown. */
    qb_span input_names; /* A record of further columns that the messages depend on. Optional. */
} sync_logged_columns;

/** Whether changes that the selection of @p stored is applied to could reveal a column or a row
 * that the selection excludes. True if out of memory. */
bool sync_could_reveal_excluded(const sql_dialect *dialect, const sync_layout *stored,
                                const sync_logged_columns *logged, qb_arena *arena);

/** Like sync_could_reveal_excluded(), for a change that a MariaDB trigger logged while the table
 * had the columns in the record @p names. @p sent has only the columns that are sent. */
bool sync_could_names_reveal_excluded(const sync_layout *sent, qb_span names, qb_arena *arena);

#endif
