/** @file
 * Compares tables with their replicas, in databases of any two kinds, and changes nothing.
 * docs/verify.md has the rules.
 */
#ifndef QBRIDGE_VERIFY_H
#define QBRIDGE_VERIFY_H

#include <qbridge/node.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum qbr_difference_kind {
    QBR_DIFFERENCE_SCHEMA,   /**< The replica lacks the table, or its definition does not fit. */
    QBR_DIFFERENCE_SEQUENCE, /**< A sequence of the replica would return a value that is in use. */
    QBR_DIFFERENCE_MISSING,  /**< The replica lacks a row. */
    QBR_DIFFERENCE_EXTRA,    /**< The replica has a row, or a second row, that the source lacks. */
    QBR_DIFFERENCE_CHANGED,  /**< Both have the key, with different values. */
    QBR_DIFFERENCE_UNCONFIRMED, /**< The row kept changing, and was never seen to be equal. */
    QBR_DIFFERENCE_KIND_COUNT
} qbr_difference_kind;

typedef struct qbr_column_difference {
    const char *name; /**< In the source. */
    /** Each value is JSON, as in a message. A long one is a string with an excerpt around the first
     * difference. */
    const char *source_value;
    const char *replica_value;
    const char *reason; /**< Why the replica's column cannot hold the source's value, or NULL. */
} qbr_column_difference;

typedef struct qbr_difference {
    qbr_difference_kind kind;
    const char *table;   /**< Of the source, or the name of a sequence that no column owns. */
    const char *key;     /**< For a row, a JSON object. Otherwise NULL. */
    const char *message; /**< The cause, or NULL if `key` and `columns` say everything. */
    const char *hint;    /**< The fix, or NULL. */
    const qbr_column_difference *const *columns;
    size_t column_count;
} qbr_difference;

typedef struct qbr_verified_table {
    const char *table;
    const char *replica_table; /**< NULL if there is none. */
    const char *columns;       /**< The columns that were compared, with commas; NULL for all. */
    const char *where;         /**< The condition on the source's rows, or NULL. */
    const qbr_error *error;    /**< Why the table could not be compared, or NULL. */
    bool is_equal;
    uint64_t source_row_count;
    uint64_t replica_row_count;
    /** Has a count for each qbr_difference_kind, which includes those that were not reported. */
    const uint64_t *difference_counts;
} qbr_verified_table;

/** The callbacks are optional, and run on the caller's thread. Their arguments are valid only
 * during the call. */
typedef struct qbr_verify_options {
    size_t size;
    const char *database;
    const char *replica;
    const char *const *tables; /**< Ends with NULL. This or `schema` is required. */
    const char *schema;

    /* As the apply was given them. Each list ends with NULL. */
    const char *const *table_map;  /**< Each is "SOURCE=TARGET". */
    const char *const *column_map; /**< Each is "FIELD=COLUMN". */
    bool round;
    bool allow_loss;

    /* As the sync was given them. By default, what the table's syncs have stored. */
    const char *columns;
    const char *where;
    const char *to; /**< Unless NULL, only the sync to this queue is considered. */

    /** How long to wait for a sync or an apply that makes no progress. The default is 10 seconds.
     * If negative, changes in transit are reported as differences. */
    int64_t wait_ms;
    /** The rows of each table that `on_difference` receives. The default is 20. */
    uint64_t limit;

    void (*on_difference)(void *context, const qbr_difference *difference);
    void (*on_table)(void *context, const qbr_verified_table *table);
    void (*on_warning)(void *context, const char *message);
    /** Makes the comparison count the source's rows first. @p total_count is negative if unknown.
     * Returning false ends qbr_verify() with QBR_FAILED. */
    bool (*on_progress)(void *context, uint64_t row_count, int64_t total_count);
    void *context;
} qbr_verify_options;

#define QBR_VERIFY_OPTIONS_INIT {.size = sizeof(qbr_verify_options)}

/** Sets @p is_equal to whether every table equals its replica. A difference is not a failure.
 *
 * If a table cannot be compared, the others still are, and the result is then QBR_FAILED. After any
 * failure @p is_equal is false. @p node may be NULL; if it has a sync's queue, the comparison can
 * tell when that sync's changes have been applied. */
QBR_API qbr_status qbr_verify(bool *is_equal, qbr_node *node, const qbr_verify_options *options,
                              qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif
