/* The foreign keys that reference a table. */
#ifndef QB_SQL_CORE_FOREIGN_KEYS_H
#define QB_SQL_CORE_FOREIGN_KEYS_H

#include "sql/core/table.h"

typedef struct sql_foreign_key_column {
    const char *child_name;
    const char *parent_name; /* nullptr if the key references a partition, a period or columns that
                                are not unique. */
    const char *equality_operator;
    const char *collation; /* The parent's, if the child's column has another. Or nullptr. */
} sql_foreign_key_column;

typedef struct sql_foreign_key {
    const char *child_quoted; /* As in sql_table. */
    const char *child_name;
    const char *delete_side_effect; /* As in sql_table. */
    bool is_indexed;
    uint64_t hash; /* Of the child and the columns. */
    size_t column_count;
    sql_foreign_key_column *columns;
} sql_foreign_key;

typedef struct sql_foreign_key_list {
    sql_foreign_key *items;
    size_t count;
} sql_foreign_key_list;

/** Whether sql_list_foreign_keys() works for @p dialect. */
bool sql_can_list_foreign_keys(const sql_dialect *dialect);

/** Sets @p out to the foreign keys that reference @p table, in @p arena. */
qbr_status sql_list_foreign_keys(sql_session *session, const sql_table *table,
                                 sql_foreign_key_list *out, qb_arena *arena, qbr_error *error);

#endif
