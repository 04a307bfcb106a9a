/* A table of a replica, as one worker has described it. */
#ifndef QB_SQL_REPLICA_REPLICA_TABLE_H
#define QB_SQL_REPLICA_REPLICA_TABLE_H

#include "message/row.h"
#include "sql/sink/row.h"

typedef struct sql_replica_table {
    struct sql_replica_table *next;
    qb_span source; /* The name of the source table. */
    sql_table table;
    uint64_t version;
    bool needs_replica_role; /* This and the next two members are described in side_effects.h. */
    bool has_enforced_constraints;
    const char *side_effect;
    bool has_always_trigger; /* `side_effect` is one that no privilege disables. */
    unsigned upsert_count;   /* How many more writes do not assume that a new row is absent. */
    bool is_in_batch;        /* The current batch changes this table. */
    bool is_key_validated;   /* The key distinguishes all rows that the key of the batch's source
                                does. */

    /* If the table's key begins with the source's and has further columns, the length of the
     * source's. Otherwise 0. */
    size_t source_key_count;

    /* For reading changes. */
    qb_row_reader row_reader;
    qb_row_reader key_reader;
    qb_span *cells;
    bool *has_value;
    const sql_column_set *column_set;
} sql_replica_table;

#endif
