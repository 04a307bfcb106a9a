/* A table's description from the database's catalog. The queries are in
 * schemas/<dialect>/catalog/. */
#ifndef QB_SQL_CORE_TABLE_H
#define QB_SQL_CORE_TABLE_H

#include "format/value.h"
#include "sql/core/session.h"

/** The SQL attributes of a column, in addition to its qb_column. */
typedef struct sql_column {
    const char *quoted;
    const char *read;            /* The expression that selects the column. */
    const char *read_template;   /* The template of `read`, for any {value}. */
    const char *write;           /* A wrapper for its parameter, or nullptr. */
    const char *size_expression; /* The expression to measure, if `is_long`. */
    const char *type;            /* To cast text to, if the dialect has `has_unnest`. */
    const char *collation;       /* Set if distinct values can compare equal, or else nullptr. */
    const char *declared_type;   /* With its length, and without a domain. May be nullptr. */
    sql_param_type param;
    bool is_not_null;
    bool in_key;
    bool is_integer;
    bool is_scalar;     /* An array of this type has the syntax of a text array. */
    bool may_be_enum;   /* PostgreSQL compares a domain over an enum only after a cast. */
    bool is_long;       /* A value's size is unbounded, or nearly so. */
    bool has_prefix;    /* PostgreSQL reads a prefix of a long value without the rest. */
    bool is_immutable;  /* Cannot be set by an update. */
    bool is_money;      /* By default, formatted in the server's locale. */
    bool needs_utc;     /* Described in UTC, which other sessions must then use too. */
    bool is_local_time; /* See local_time.h. */
    bool is_masked;     /* The role would read a mask in place of its values. */

    /* The sequence that supplies its default and that an explicit value does not advance, or
     * nullptr. */
    const char *sequence;
    int64_t sequence_min;
    int64_t sequence_max;
    bool is_sequence_denied; /* The role may not advance `sequence`. */
    /* A default or a trigger may compute its value from a sequence that is not known. */
    bool has_unknown_sequence;
} sql_column;

typedef struct sql_table {
    qb_arena arena;
    const char *name;   /* Unquoted, for messages. */
    const char *quoted; /* With its schema, for SQL. */
    const char *schema; /* Quoted, or nullptr. */
    const char *only; /* Unless nullptr, `quoted` with a keyword that excludes the child tables. */
    const char *id;
    sql_name catalog_name;          /* As spelled in the catalog. */
    const char *delete_side_effect; /* Completes "deleting its rows would also ...", or nullptr. */
    const char *claim_hint;         /* Follows the table's name in a claim's query. */
    /* A transaction could not protect its rows, as with a view. That is an error, unless the
     * session has `accepts_unprotected`. */
    bool is_unprotected;
    bool has_row_id;
    bool has_nullable_key;    /* Its key may hold NULLs. */
    bool has_unordered_key;   /* Its key's sort order and comparison order differ. */
    bool has_prefix_key;      /* Its key has only a prefix of some column. */
    bool has_other_keys;      /* Another constraint can also make two rows conflict. */
    bool uses_notify;         /* A trigger appears to use NOTIFY, which prevents a prepare. */
    bool has_child_tables;    /* Its rows are in partitions or child tables. */
    bool has_inheritance;     /* Has child tables, across which its key is not unique. */
    bool has_filling_trigger; /* A trigger may supply values that an insert lacks. */
    /* The dialect's `on_conflict_discard` is not safe: a row that a trigger suppresses would count
     * as discarded, and on MariaDB the clause would fire update triggers or write a history row. */
    bool discards_by_lookup;
    /* Its upsert is not usable: the key is deferrable, or an index of prefixes or of periods; or on
     * SQLite the upsert would override the conflict clause of a trigger's statement. */
    bool updates_by_lookup;
    bool has_row_security;      /* Policies decide which rows the role can read and write. */
    bool needs_operation_check; /* See sql_check_operation(). */
    bool has_triggers;          /* Changing a row runs code, now or at commit. */
    bool counts_deletes_twice;  /* In catalog/deletions.sql. */
    bool is_referenced;         /* Referenced by a foreign key. */
    bool has_conflict_clause;   /* Its definition has a conflict clause. */
    bool has_parsed_type;    /* A malformed value of some column is reported as a syntax error. */
    bool has_local_time;     /* In a column: see local_time.h. */
    bool has_derived_column; /* On MariaDB, an expression of other columns computes its value. */
    bool may_need_read_back; /* See read_back.h. */
    bool reads_back_rows; /* Every written value is read back, which also detects a suppressed row.
                           */
    bool supports_bulk_load; /* A driver's bulk load would do the same as INSERT. */

    size_t column_count;
    qb_column *columns;
    sql_column *sql;
    size_t key_count; /* Of the primary key, or else of a unique one without NULLs. May be 0. */
    size_t *key;
} sql_table;

/** Returns the name by which a SELECT, an UPDATE or a DELETE refers to @p table. */
static inline const char *sql_get_scanned_name(const sql_table *table)
{
    return table->only ? table->only : table->quoted;
}

/** Finds a table by a @p name such as orders, shop.orders or "My Table", into a zeroed @p out.
 * Fails for a table that a transaction could not protect. Free @p out whatever the result. */
qbr_status sql_table_find(sql_session *session, const char *name, sql_table *out, qbr_error *error);

/** Like sql_table_find(), and also reads the columns. */
qbr_status sql_table_describe(sql_session *session, const char *name, sql_table *out,
                              qbr_error *error);

/** Like sql_table_describe(). Reads @p version first, so that a concurrent change is detected. */
qbr_status sql_table_describe_versioned(sql_session *session, const char *name, sql_table *out,
                                        uint64_t *version, qbr_error *error);

/** Reads the columns of @p table after sql_table_find(). Defined in columns.c. */
qbr_status sql_table_read_columns(sql_session *session, sql_table *table, qbr_error *error);

/** Describes @p expression, which is in parentheses and may use the columns of @p table. */
qbr_status sql_describe_expression(sql_session *session, sql_table *table, const char *expression,
                                   qb_column *column, sql_column *sql, qbr_error *error);

/** Replaces @p rows with the catalog row of the table @p name, or if @p id is set, with the rows of
 * its columns. */
qbr_status sql_fetch_catalog(sql_session *session, const sql_name *name, const char *id,
                             sql_rows *rows, qbr_error *error);

/** Fails if a rule, a trigger or a policy on @p table would change what @p operation does, in a way
 * that no row count could show. */
qbr_status sql_check_operation(sql_session *session, const sql_table *table,
                               sql_operation operation, qbr_error *error);

/** Sets @p out to a number that changes with the definition of the table @p quoted. */
qbr_status sql_table_get_version(sql_session *session, const char *quoted, uint64_t *out,
                                 qbr_error *error);

/** Fails with QBR_CAUSE_OUTDATED unless sql_table_get_version() is @p version for @p table. */
qbr_status sql_check_version_of_table(sql_session *session, const sql_table *table,
                                      uint64_t version, qbr_error *error);

/** Appends "INSERT" or "UPDATE", and any modifier that prevents a conflict clause in the table's
 * definition from replacing or skipping a row. */
void sql_add_verb(sql_builder *builder, const sql_table *table, sql_operation operation);

/** Appends the key's columns, separated by commas. */
void sql_add_key(sql_builder *builder, const sql_table *table);

/** Appends a cell of @p column as a parameter. */
void sql_add_value(sql_builder *builder, const sql_column *column, qb_span cell);

/** Like sql_add_value(), for a comparison. An integer is written as a literal, since a database may
 * compare text with a number by rounding both. */
void sql_add_compared_value(sql_builder *builder, const sql_column *column, qb_span cell);

/** Appends a comparison of @p column with @p cell. @p comparison is "=", ">", "<" or "<=". */
void sql_add_comparison(sql_builder *builder, const sql_column *column, const char *comparison,
                        qb_span cell);

/** Appends a condition that the first @p count columns of the key equal @p cells. */
void sql_add_key_equals(sql_builder *builder, const sql_table *table, const qb_span *cells,
                        size_t count);

/** Appends a condition that @p column equals one of the @p count @p cells. */
void sql_add_in_list(sql_builder *builder, const sql_column *column, const qb_span *cells,
                     size_t count);

/** Appends a condition that the key is one of the @p count keys stored consecutively in
 * @p cells. */
void sql_add_key_in(sql_builder *builder, const sql_table *table, const qb_span *cells,
                    size_t count);

/** Returns the maximum number of keys for one statement. */
size_t sql_get_max_keys(const sql_dialect *dialect, const sql_table *table);

/** Runs @p statement_prefix, followed by "FROM table WHERE" and a condition on the keys in
 * @p cells, in chunks of sql_get_max_keys(). If @p statement changes rows, each chunk may change at
 * most one row for each of its keys. */
qbr_status sql_run_on_keys(sql_session *session, const sql_table *table,
                           const char *statement_prefix, const qb_span *cells, size_t count,
                           sql_statement statement, qbr_error *error);

/** Appends a condition that the key is > @p key, or with @p is_upper_bound, <= @p key. */
void sql_add_key_bound(sql_builder *builder, const sql_table *table, const qb_span *key,
                       bool is_upper_bound);

/** Appends a condition that the key is > @p key, or that is always true if @p key is nullptr. */
void sql_add_keys_after(sql_builder *builder, const sql_table *table, const qb_span *key);

/** Appends the key's columns as ORDER BY needs them, in a query that calls the table @p alias. */
void sql_add_key_order(sql_builder *builder, const sql_table *table, const char *alias);

/** Appends the start of a query for keys, up to its FROM. */
void sql_select_key(sql_builder *builder, const sql_table *table);

/** Appends a query for the @p nth key, from 1, after @p after, with LIMIT and OFFSET. */
void sql_select_nth_key(sql_builder *builder, const sql_table *table, const qb_span *after,
                        size_t nth);

/** Returns @p cell without its tag if @p cell is tagged text, and otherwise unchanged. */
static inline qb_span sql_strip_tag(bool is_tagged, qb_span cell)
{
    return is_tagged && qb_span_starts_with(cell, "t") ? qb_span_skip(cell, 1) : cell;
}

void sql_table_free(sql_table *table);

/** Consumes one name of the comma-separated list in @p remaining, as sql_parse_name() does, and
 * sets @p index to its column. Fails if @p table has no such column. */
qbr_status sql_parse_column(const char **remaining, const sql_table *table, size_t *index,
                            qb_arena *arena, qbr_error *error);

/** Consumes from @p remaining one name, which may be in double quotes or backticks, and the
 * following @p separator. Returns the name, in @p arena. Sets @p remaining to nullptr after the
 * last name. */
const char *sql_parse_name(const char **remaining, char separator, bool *quoted, qb_arena *arena);

/** Returns @p name as SQL resolves it: in lower case, unless @p quoted. */
const char *sql_fold_name(const char *name, bool quoted, qb_arena *arena);

#endif
