/* The interface between the SQL layer and a client library. A driver transfers statements and
 * cells, and is independent of claims, markers and messages. One thread uses a connection at a
 * time. */
#ifndef QB_SQL_CORE_DRIVER_H
#define QB_SQL_CORE_DRIVER_H

#include "base/error.h"
#include "base/span.h"
#include "sql/core/dialect.h"
#include "sql/core/effect.h"

/** Receives a row, which is valid only during the call. Returning false discards the remaining
 * rows. */
typedef bool sql_row_fn(void *context, const qb_span *cells, size_t count);

/** An sql_row_fn that reads the first cell into an int64_t. */
bool sql_on_integer_row(void *number, const qb_span *cells, size_t count);

/** Hashes @p cells by chaining qb_span_hash() from @p seed. */
uint64_t sql_hash_cells(const qb_span *cells, size_t count, uint64_t seed);

typedef enum sql_param_type {
    SQL_AS_TEXT,
    SQL_AS_BINARY,
    SQL_AS_TAGGED /* The first byte is a type tag: see qb_column.is_dynamic. */
} sql_param_type;

typedef struct sql_param {
    qb_span value;
    sql_param_type type;
} sql_param;

constexpr size_t SQL_TYPE_NAME_SIZE = 64;

typedef struct sql_statement {
    const char *text;
    const sql_param *params;
    size_t param_count;
    sql_row_fn *on_row;
    void *context;
    sql_effect effect;
    const char *tag;   /* The expected command tag, if the server returns a tag. */
    bool is_reused;    /* The same text will run again, and so is worth preparing. */
    size_t cell_limit; /* Unless 0, a longer cell is unlikely, and may truncate the result. */
    bool must_finish;  /* Discarding the remaining rows must not abort the transaction. */
    bool is_large;     /* The result must not be buffered in memory. */
    /* Unless nullptr, an ODBC driver stores its name for the type of the first column here. */
    char (*type_name)[SQL_TYPE_NAME_SIZE];

    /* Results. */
    int64_t affected_rows;
    uint64_t column_set_hash; /* A hash of the result's column names and types. */
    bool is_truncated;        /* `on_row` returned false: the transaction must be rolled back. */
    bool failed;
} sql_statement;

/** Rows for one table, all with the same columns. */
typedef struct sql_bulk_load {
    const char *target;                /* The quoted table and its list of columns. */
    const sql_statement *first_insert; /* Inserts the first row, with a parameter for each cell. */
    const qb_span *const *rows;
    size_t row_count;

    /* Results. */
    int64_t affected_rows;
    size_t failed_row_index; /* The index in `rows`, or SIZE_MAX if unknown. */
} sql_bulk_load;

typedef struct sql_connection sql_connection;

typedef enum sql_tx_operation {
    SQL_TX_BEGIN,
    SQL_TX_COMMIT,
    SQL_TX_ROLLBACK
} sql_tx_operation;

/** A table's name, in the form that the catalog queries take. The schema may be empty. */
typedef struct sql_name {
    const char *schema, *folded_schema, *name, *folded_name;
} sql_name;

typedef struct sql_driver {
    /** Runs statements in order, in one round trip if possible, and stops at the first failure. */
    qbr_status (*run)(sql_connection *self, sql_statement *statements, size_t count,
                      qbr_error *error);
    /** A faster way to insert many rows, if the connection has one. */
    qbr_status (*load)(sql_connection *self, sql_bulk_load *load, qbr_error *error);
    /** For a dialect that has no statement to begin a transaction. */
    qbr_status (*control_transaction)(sql_connection *self, sql_tx_operation operation,
                                      qbr_error *error);
    /** For a dialect with `uses_driver_catalog`: returns rows in the format of catalog/table.sql,
     * or with @p columns of catalog/columns.sql. */
    qbr_status (*describe_table)(sql_connection *self, const sql_name *table, bool columns,
                                 sql_statement *result, qbr_error *error);
    /** Fails unless a borrowed connection has no open transaction and is in autocommit mode. */
    qbr_status (*check_idle)(sql_connection *self, qbr_error *error);
    void (*close)(sql_connection *self);
    bool supports_streaming;  /* Can return an `is_large` result row by row, and reads any type as
                                 text. */
    bool has_numbered_params; /* $1, $2 rather than ?, ? */
} sql_driver;

struct sql_connection {
    const sql_driver *driver;
    const sql_dialect *dialect;
    const char *address; /* Reaches the same database from any process, and has no password. */
    char quote;
    /* A bulk load of fewer rows is slower than INSERT. 0 if there is no bulk load. */
    size_t min_load_rows;
    /* The driver reports a server error as a warning if the SQLSTATE is of class 01. */
    bool has_errors_in_warnings;
    bool omits_unchanged_rows; /* From the count of an UPDATE. */
    bool is_sqlite;            /* Even if its dialect is the generic one. */
    bool is_borrowed;          /* An application owns the connection and its settings. */
    bool is_pooled;            /* Each transaction may get another server session. */
    bool has_warning; /* The server has sent a WARNING notice since sql_run_statements() began. */
    bool is_broken;   /* The connection is lost, and the last statement's outcome is unknown. */
    int native_code;
    char state[6]; /* The SQLSTATE of the last failure. */
};

typedef qbr_status sql_connect_fn(sql_connection **out, const char *address, qbr_error *error);

/** Sets the status and cause of @p error, which has the message, from the rule that matches
 * @p state and @p native_code. */
qbr_status sql_classify_error(sql_connection *connection, const char *state, int native_code,
                              qbr_error *error);

/** Classifies a warning from a successful statement, whose message is in @p error. The warning is a
 * failure unless known to be harmless. */
qbr_status sql_check_warning(sql_connection *connection, const char *state, int native_code,
                             qbr_error *error);

/** Returns the first of @p rules that matches, or nullptr. */
const sql_error_rule *sql_find_rule(const sql_error_rule *rules, const char *state,
                                    int native_code);

/** Whether the connection error @p message is about the user name, the password or the database. A
 * false negative only makes a following job wait. */
bool sql_is_login_error(const char *message);

/** Returns the value that the error @p message appears to name, or "no value". Sets @p column to
 * the name of its column, or to "no value" for the first column. The result is only a hint. */
qb_span sql_parse_failed_value(const char *message, qb_span *column);

/** Sets `connection->is_broken`, and makes @p error, which has the reason, a transient
 * disconnection. */
qbr_status sql_fail_connection_lost(sql_connection *connection, qbr_error *error);

#endif
