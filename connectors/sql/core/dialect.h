/* Everything that differs between databases. SQL here is a template for sql_add_template(), or
 * nullptr if the database lacks the feature. The rest of a dialect is its directory under
 * schemas/. */
#ifndef QB_SQL_CORE_DIALECT_H
#define QB_SQL_CORE_DIALECT_H

#include <qbridge/error.h>

typedef struct sql_error_rule {
    const char *state; /* An SQLSTATE prefix. */
    int native_code;   /* The database's error code, or 0 to match any. */
    qbr_status status;
    qbr_cause cause;
} sql_error_rule;

typedef struct sql_code_range {
    int first;
    int last;
} sql_code_range;

/** A database's extensions to the standard quoting and comment syntax. */
typedef struct sql_syntax {
    bool nests_comments;
    bool has_dollar_quotes;     /* $tag$...$tag$, and E'...' with backslash escapes */
    bool has_backslash_escapes; /* In every string. */
    bool has_hash_comments;     /* Then "--" only starts a comment before white space. */
    bool has_bracket_quotes;
    bool has_backtick_quotes;
} sql_syntax;

enum {
    SQL_MAX_STEPS = 3
};

/** Statements that run in order. Unused elements are nullptr. */
typedef const char *sql_steps[SQL_MAX_STEPS];

/** How batches may overlap in one table. */
typedef enum sql_overlap {
    SQL_OVERLAP_NONE,
    SQL_OVERLAP_SINGLE_WRITER, /* The next batch can be staged, but not begun. */
    SQL_OVERLAP_ROW_LOCKS
} sql_overlap;

typedef struct sql_dialect {
    const char *name;             /* Its directory under schemas/. */
    const char *product;          /* The DBMS name that an ODBC driver reports. */
    const char *quote;            /* For identifiers. nullptr selects the driver's. */
    const sql_error_rule *errors; /* Matched before the standard rules. Ends with a zeroed rule. */
    /* Native error codes that are item errors. Ends with a zeroed range. May be nullptr. */
    const sql_code_range *item_error_ranges;
    /* The server never alters or drops data with only a warning, and user triggers raise
     * warnings. */
    bool warnings_are_notices;
    sql_syntax syntax;
    unsigned max_params;
    sql_overlap overlap;
    bool uses_driver_catalog; /* There are no catalog queries, so the driver describes tables. */
    bool has_fast_catalog;    /* catalog/cascade_count.sql is cheap enough for every batch. */
    bool counts_write_statements; /* replica/write_count.sql counts statements, and not rows. */
    bool hides_triggers; /* The catalog omits triggers that the user has no privilege on. */

    /* Makes commits durable and value formats canonical, without changing the meaning of user SQL.
     * {local} is true if the settings must be repeated in each transaction. */
    sql_steps setup;
    const char *use_utc; /* See sql_column.needs_utc. */

    /* Transactions. These can use {run}, the run number in decimal; {slot}, from 0 to 15; and the
     * names {transaction} and {branch}, which is {transaction} followed by {part}. */
    sql_steps begin; /* If empty, the driver begins and ends transactions. */
    /* Replaces `begin[0]` on a borrowed connection, where `setup` has not run. */
    sql_steps begin_borrowed;
    const char *release_run_lock; /* Runs after every transaction. */
    /* Counts a run's sessions. Either terminates them if {insist} is true, or also selects the id
     * of one for `kill_session`. */
    const char *fence;
    const char *kill_session; /* Terminates the {session} that `fence` selected. */
    bool has_savepoints;
    bool replaces_savepoint; /* A new savepoint replaces one of the same name. */
    /* Rolls back to savepoint qbridge, and selects the 1-based row at which a statement failed. */
    const char *rollback_and_get_failed_row;
    /* Checks the privilege to run {ddl}, where DDL cannot be rolled back. */
    const char *dry_run_ddl;

    /* Two-phase branches. */
    sql_steps begin_branch;
    sql_steps rollback_active_branch; /* Only the last statement must succeed. */
    sql_steps prepare;
    const char *commit_prepared;
    const char *rollback_prepared;
    /* [0] assumes the role that prepared {branch}, and [1] resets the role. */
    const char *assume_owner_role[2];
    const char *list_prepared;       /* The last cell of each row is a branch name. */
    const char *enable_prepare_hint; /* The error hint if prepared transactions are disabled. */
    const char *get_native_xid;      /* Selects the database's id of the current transaction. */
    const char
        *was_rolled_back; /* Selects 1 if the transaction with the id {trace} has rolled back. */
    const sql_error_rule *prepare_errors;
    /* Returns once every commit so far has reached the synchronous standbys. */
    const char *await_replication;

    /* Claims. */
    const char *limit[2];     /* Limits a query to {count} rows. [1] is used if [0] fails. */
    const char *lock_rows;    /* Can be followed by SKIP LOCKED. */
    const char *ordered_join; /* A JOIN that reads its left table first. */
    /* A writer can add a child without locking its parent, by disabling foreign keys. */
    bool has_unchecked_writers;
    const char *no_wait_prefix; /* Makes a DELETE fail instead of waiting for a lock. */
    /* Selects a number that changes whenever another session commits. */
    const char *get_data_version;
    const char *explain;
    /* Selects 1 if {table}, from which {rows} rows have just been removed, is empty and small
     * enough to check quickly. */
    const char *check_empty;
    const char *size_of;       /* The size of {value} in bytes, to bound a buffered result. */
    bool has_row_values;       /* An index serves (a, b) > (1, 2). */
    bool has_fast_offset;      /* Skipping keys with OFFSET is much faster than claiming rows. */
    bool has_update_returning; /* UPDATE ... RETURNING */
    bool
        needs_delete_limit; /* Without ORDER BY and LIMIT, a delete locks the row after its last. */
    /* `row_id` is a row's physical address, and `match_row_ids` a condition on {:ids}, an array of
     * addresses. [1] is for a table with `has_child_tables`. Without `match_row_ids`, addresses are
     * integers. */
    const char *row_id[2];
    const char *match_row_ids[2];

    /* Exports: see source/export.h. `begin_snapshot` begins a transaction that reads one state of
     * {table}, and `begin_copy` one whose statements lock no rows. Each is empty if unsupported. */
    sql_steps begin_snapshot;
    sql_steps begin_copy;
    sql_steps
        copy_rows; /* Stores {query} in the temporary table {copy}, numbered in order by {key}. */
    const char *json_function; /* Replaces a CAST to JSON, where that type does not exist. */
    const char *list_warnings; /* Selects the level, code and text of the last statement's. */

    /* Capturing changes, for a dialect that has the files under sync/. */
    bool supports_capture;
    const char
        *run_stored; /* Runs @qbridge, for a driver that would split a trigger at its semicolons. */
    const char *share_rows; /* Takes shared locks on the rows that a query reads. */
    const char *no_wait;

    /* Inserts. */
    const char *utc_suffix;
    const char *override_identity;
    /* A statement that sets explicit identity values {on} for {table}. */
    const char *identity_insert;
    /* Blocks other jobs from advancing {:sequence}, until a rollback to a savepoint. */
    const char *lock_sequence;
    /* Follows INSERT or UPDATE, and overrides a conflict clause in the table's definition. */
    const char *abort_on_conflict;
    const char *insert_defaults;
    const char *insert_until_error; /* An INSERT that keeps the rows before the failing row. */
    const char *count_inserted;     /* Selects how many rows `insert_until_error` inserted. */
    bool has_insert_returning;      /* INSERT ... RETURNING */
    bool has_multirow_values;       /* VALUES takes several rows. */
    bool has_unnest;                /* A column's values can be passed as one array. */
    /* Conflict clauses, which can use {key} and its {first} column. Without them, each row's key is
     * looked up first. */
    const char *on_conflict_discard;
    const char *on_conflict_update; /* Is followed by assignments. */
    const char *on_conflict_keep; /* Replaces `on_conflict_update` if there is nothing to assign. */
    const char *assign_new;       /* Sets {column} to the value that was to be inserted. */
    /* The clauses fire on any unique key, not only {key}, and the affected count is not a number of
     * rows. */
    bool conflicts_on_any_key;
} sql_dialect;

extern const sql_dialect sql_postgresql;
extern const sql_dialect sql_mariadb;
extern const sql_dialect sql_mysql;
extern const sql_dialect sql_sqlite;
extern const sql_dialect sql_sqlserver;
extern const sql_dialect sql_generic;

/** All dialects, with the generic dialect last, and then nullptr. */
extern const sql_dialect *const SQL_DIALECTS[];

#endif
