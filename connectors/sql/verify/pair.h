/* A source table and its replica, with the columns that are compared. */
#ifndef QB_SQL_VERIFY_PAIR_H
#define QB_SQL_VERIFY_PAIR_H

#include "sql/core/encoding.h"
#include "sql/replica/routing.h"
#include "sql/replica/table_definition.h"

typedef enum verify_side_index : uint8_t {
    VERIFY_SOURCE,
    VERIFY_REPLICA,
    VERIFY_SIDE_COUNT
} verify_side_index;

typedef struct verify_database {
    sql_session *session;
    sql_identity instance_id; /* On SQLite, derived from the file's device and inode. */
    /* The session's own settings on which a condition depends: its search path on PostgreSQL, and
     * the result of sync/condition_settings.sql on MariaDB. */
    const char *settings;
} verify_database;

/** Which rows of the source are compared. */
typedef struct verify_condition {
    const char *text;     /* Or nullptr for every row. */
    const char *settings; /* See sync_table.condition_settings. */
    bool is_stored;       /* In the canonical form of sync_table.condition. */
} verify_condition;

typedef struct verify_side {
    const verify_database *database;
    sql_table *table;
    sql_escapes escapes;
    verify_condition condition;
    /* Indexes in `table` of the cells that are read: the compared columns, and then the rest of the
     * table's key. */
    qb_index_vector cells;
    size_t max_row_size; /* Of the rows that a scan has read. */
} verify_side;

/** What an apply would be given. */
typedef struct verify_rules {
    sql_replica_settings settings; /* Has the mapping. */
    bool allows_rounding;          /* See sql_table_config. */
    bool allows_loss;              /* See sql_table_config. */
} verify_rules;

/** Must be zero-initialized, and must not be moved. */
typedef struct verify_pair {
    verify_rules *rules;
    verify_side sides[VERIFY_SIDE_COUNT];
    size_t column_count; /* Of the compared columns. 0 if the replica lacks a column of the key. */
    size_t key_count;    /* The source's key is the first compared columns. */
    sql_mismatch_vector mismatches;

    sql_table source_table;
    sql_router router; /* Owns the replica's table. */
    qb_arena arena;
} verify_pair;

/** Connects, in a session that cannot write. Call verify_database_close() whatever the result. */
qbr_status verify_database_open(verify_database *out, sql_connect_fn *connect, const char *address,
                                qbr_error *error);
void verify_database_close(verify_database *database);

/** Describes the source table @p name, and fails unless all of its rows can be read by key. */
qbr_status verify_pair_open_source(verify_pair *pair, const verify_database *source,
                                   const char *name, qbr_error *error);

/** Finds the table to which an apply would write, and compares the definitions. Of the source, only
 * the columns in @p column_names are compared, or all if that is nullptr.
 *
 * Fails with QBR_CAUSE_NOT_FOUND if the replica has no such table. */
qbr_status verify_pair_open_replica(verify_pair *pair, const verify_database *replica,
                                    verify_rules *rules, const qb_span_vector *column_names,
                                    qbr_error *error);

static inline const qb_column *verify_get_column(const verify_pair *pair, verify_side_index side,
                                                 size_t index)
{
    return &pair->sides[side].table->columns[pair->sides[side].cells.items[index]];
}

static inline const sql_column *verify_get_sql_column(const verify_pair *pair,
                                                      verify_side_index side, size_t index)
{
    return &pair->sides[side].table->sql[pair->sides[side].cells.items[index]];
}

void verify_pair_free(verify_pair *pair);

#endif
