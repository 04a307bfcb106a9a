/* One destination's change log, shared by the files of this directory. */
#ifndef QB_SQL_CAPTURE_LOG_H
#define QB_SQL_CAPTURE_LOG_H

#include "base/vector.h"
#include "message/row.h"
#include "sql/capture/sync.h"
#include "sql/core/table.h"

#include <pthread.h>

#define SYNC_REGISTRY "qbridge_capture"
#define SYNC_LOG_PREFIX "qbridge_log_"

enum {
    /* The version of the definitions that are written, and of their triggers. */
    SYNC_FORMAT = 2,
    SYNC_NAME_SIZE = 48,
    /* The maximum rows in a snapshot range. Writers block while the range is copied. */
    SYNC_MAX_RANGE_ROWS = 9000
};

/** A row of the registry. */
typedef struct sync_capture {
    const char *id;
    const char *source;
    const char *state;
    const char *last_key;
    const char *definition;
} sync_capture;

/** A parsed table definition. */
typedef struct sync_layout {
    int64_t format;
    qb_span schema, table;
    qb_span column_set;        /* The column list, as formatted by PostgreSQL. */
    qb_span fingerprint;       /* See sync_read_fingerprint(). */
    qb_span type_fingerprint;  /* See sync_read_type_fingerprint(). */
    qb_span column_attributes; /* The record of all column attributes, for comparison. */
    qb_span sent_columns;      /* A record of column names, or "no value" for every column. */
    qb_span condition;         /* See sync_table. Like `sent_columns`, followed by a NUL. */
    qb_span condition_settings;
    qb_span condition_functions;
    qb_span given_condition;
    qb_span storage_id;       /* See schemas/postgresql/sync/storage_id.sql. */
    qb_span column_ids;       /* See sync_read_column_ids(). "No value" if there is no selection. */
    qb_span table_definition; /* Of the sent columns: see sql_write_definition(). Or "no value". */
    qb_span former_columns;   /* A record of the names dropped or renamed, or "no value". */
    bool withholds_changes;   /* The capture's changes could reveal what the selection excludes. */
    size_t column_count;
    qb_column *columns;
    bool *is_money;
    size_t key_count;
    size_t *key;
    qb_span *collations; /* For each column of the key: see sql_column. */
} sync_layout;

/** A table that this run names, by `options.tables` or by `options.schema`. */
typedef struct sync_named_table {
    const char *name; /* Quoted, if the table exists. */
    bool is_in_table_option;
    bool is_required;  /* It is in `options.tables`, or must not be skipped. */
    bool is_validated; /* This and `is_started` are for the visitor, and initially false. */
    bool is_started;
    bool is_new;             /* It has passed sync_check_new_table(). */
    bool is_recorded;        /* The node has recorded the capture that it was started with. */
    const char *skip_reason; /* The error message, if the last visit skipped the table. */
} sync_named_table;

typedef struct sync_log {
    sql_table_config config;
    sql_sync_options options;
    void *owner;          /* For the callbacks of a source. */
    sql_session *session; /* For everything except draining the log. */
    qb_arena arena;
    const char *destination;
    uint64_t database_hash;
    char name[SYNC_NAME_SIZE];
    const char *schema;         /* Quoted, or nullptr if the database has no schemas. */
    const char *qualified_name; /* `name`, qualified by `schema`. `registry` is qualified too. */
    const char *registry;
    qb_buffer *script; /* In a dry run, statements are appended here and not executed. */

    QB_VECTOR(sync_capture) captures; /* With strings in `capture_arena`. */
    qb_arena capture_arena;
    QB_VECTOR(sync_named_table) named_tables; /* With strings in `name_arena`. */
    qb_arena name_arena;
    bool has_stored_schema_selection;

    QB_VECTOR(struct sync_table *) cached_tables; /* See sync_cache_description(). */

    /* For known_tables.c. The tables are loaded at most once for each visit of `named_tables`. */
    QB_VECTOR(struct known_table) known_tables;
    qb_arena known_table_arena;
    bool has_known_tables;
    bool has_tables_of_registry; /* `known_tables` includes them. */
    bool has_recorded_captures;
    uint64_t checked_schema_hash; /* For schema_selection.c. Set to 0 with `has_known_tables`. */

    /* For restored_options.c, as of its last check. Claims read the atomic members. */
    uint64_t checked_options_version;
    _Atomic uint64_t last_capture_hash;
    _Atomic bool has_recorded_options;

    /* For reconcile.c. */
    QB_VECTOR(struct checked_table) checked_tables;
    uint64_t checked_version;
    int64_t checked_data_version;
    bool has_checked_tables;
    bool needs_check;      /* `checked_version` is invalid. */
    bool needs_full_check; /* A definition is outdated, so each table must be described again. */

    bool has_reported_selection; /* For selection.c. */
    bool has_lock_timeout;       /* For locking.c. */
    bool has_locked_tables; /* MariaDB's LOCK TABLES is in effect, until sync_end_trigger_change().
                             */

    struct sync_announcer *announcer; /* nullptr if allocation has failed. */
    struct sync_snapshot *snapshot;
    pthread_mutex_t mutex; /* Protects `session` and `captures` while changes are read. */
} sync_log;

/* registry.c */

void sync_log_init(sync_log *log, const sql_table_config *config, const sql_sync_options *options);

/** Frees the members of @p log, and closes its session. */
void sync_log_free(sync_log *log);

/** Connects and locates the log, unless `log->session` is already usable. */
qbr_status sync_connect(sync_log *log, qbr_error *error);

/** Returns a hash of @p text that is stable across qbridge versions. */
uint64_t sync_hash_text(const char *text);

/** Runs the statements in the dialect's @p file. Does nothing if there is no such file. */
qbr_status sync_run_script(sync_log *log, const char *file, const sql_var *vars, qbr_error *error);

/** Sets @p out to the first cell of the result of @p query, in @p arena, or to nullptr. */
qbr_status sync_read_cell(sync_log *log, const char *query, const sql_var *vars, const char **out,
                          qb_arena *arena, qbr_error *error);

/** Like sql_fetch_rows(), for the query in the dialect's @p file, which may include {type_tree}
 * and with that {untrusted_code}. Does nothing if there is no such file. */
qbr_status sync_fetch_from_file(sync_log *log, const char *file, const sql_var *vars,
                                sql_rows *rows, qbr_error *error);

/** Like sync_read_cell(), for the query in the dialect's @p file. Leaves @p out unchanged if there
 * is no such file. */
qbr_status sync_read_cell_from_file(sync_log *log, const char *file, const sql_var *vars,
                                    const char **out, qb_arena *arena, qbr_error *error);

/** Returns @p name, a result of quote_ident(), with each dollar sign escaped so that the name
 * cannot end a dollar-quoted body. */
const char *sync_escape_identifier(const char *name, qb_arena *arena);

qbr_status sync_find_table(sync_log *log, const char *name, bool *is_found, qbr_error *error);

qbr_status sync_load_captures(sync_log *log, qbr_error *error);

/** Like sync_load_captures(), if the registry exists and is safe to read. */
qbr_status sync_load_registry(sync_log *log, bool *has_registry, qbr_error *error);

/** Like sync_load_captures(), after only the captures of the table @p source have changed. */
qbr_status sync_reload_captures(sync_log *log, const char *source, qbr_error *error);

/** Stores @p definition in @p capture, and reloads the captures of its table. */
qbr_status sync_update_definition(sync_log *log, const sync_capture *capture,
                                  const char *definition, qbr_error *error);

/** Returns the first capture of the table @p source, in any state, or nullptr. */
const sync_capture *sync_find_capture(const sync_log *log, const char *source);

/** Like sync_find_capture(), for the last capture. */
const sync_capture *sync_find_latest_capture(const sync_log *log, const char *source);

/** Returns the capture of the table @p source that is not retired or removed, or nullptr. */
const sync_capture *sync_find_current_capture(const sync_log *log, const char *source);

static inline const sync_capture *sync_get_capture(const sync_log *log, size_t index)
{
    return index < log->captures.count ? &log->captures.items[index] : nullptr;
}

static inline bool sync_has_state(const sync_capture *capture, const char *state)
{
    return strcmp(capture->state, state) == 0;
}

static inline bool sync_is_current(const sync_capture *capture)
{
    return !sync_has_state(capture, "retired") && !sync_has_state(capture, "removed");
}

/** Commits the session's transaction if @p status is QBR_OK, and otherwise rolls back. */
qbr_status sync_end_transaction(sync_log *log, qbr_status status, qbr_error *error);

/* location.c */

/** Sets the names in @p log. An existing log is found under any role and search path. Also
 * qualifies `options.tables`, so that they no longer depend on the search path. */
qbr_status sync_locate_log(sync_log *log, qbr_error *error);

/* install.c */

/** Whether the log's functions are of SYNC_FORMAT, according to the loaded captures. */
bool sync_is_installed(const sync_log *log);

/** Like sync_is_installed(), and also sets @p is_usable to false if the log's functions were
 * created for another schema name or log table, or if one of MariaDB's auxiliary tables is missing.
 */
qbr_status sync_check_installation(sync_log *log, bool *is_usable, qbr_error *error);

/** Gives the log's objects the owner and the privileges without which writes fail, or fails if the
 * role cannot. */
qbr_status sync_repair_privileges(sync_log *log, qbr_error *error);

/** Like sync_record_gap(), for every table of @p log, including one that is being converted to the
 * write-ahead log. The caller reloads the captures. */
qbr_status sync_record_log_gap(sync_log *log, qbr_error *error);

/** Replaces the permanent failure in @p error if the log or the registry has been dropped. */
void sync_explain_missing_log(sync_log *log, qbr_error *error);

/** Creates only the registry, in the caller's transaction. */
qbr_status sync_install_registry(sync_log *log, qbr_error *error);

/** Creates the registry, the log and its functions, or upgrades or repairs them and keeps the log's
 * rows. A repair sets the captures to `changing`, so the caller reloads them. */
qbr_status sync_install_log(sync_log *log, qbr_error *error);

/* definition.c */

/** A table's description, with the template variables for its scripts. Must be zero-initialized. */
typedef struct sync_table {
    sql_table table;
    uint64_t version;             /* On PostgreSQL, from sql_table_get_version(). */
    uint64_t description_version; /* From sync_read_table_version(). */
    const char *definition;
    /* The parts of `definition`: see sync_layout. */
    const char *column_set;
    const char *fingerprint;
    const char *type_fingerprint;
    const char *storage_id;
    const char *column_ids;
    const char *former_columns;
    const char *sent_columns;
    /* The condition on the rows to send, or nullptr: SQL on unqualified column names, with no
     * comment. On PostgreSQL it is valid with the search path pg_catalog. The variable {condition}
     * has it in parentheses, or is TRUE, and {condition_literal} has it escaped for E'...'. */
    const char *condition;
    const char *condition_settings;  /* On MariaDB, the session variables that `condition` needs. */
    const char *condition_functions; /* See schemas/postgresql/sync/condition_functions.sql. */
    const char *given_condition;     /* The value of --where that `condition` was resolved from. */
    char capture[16];
    char trigger[SYNC_NAME_SIZE];
    const char *conflict_condition; /* See schemas/sqlite/sync/conflicts.sql. */
    const char *before_writer;      /* See schemas/sqlite/sync/before_writer.sql. */
    const char **legacy_templates;  /* For each column: see schemas/mariadb/legacy_text.sql. */
    sql_var vars[61];
} sync_table;

/** Describes table @p name. Fails if the table has no usable primary key. The caller frees
 * `out->table`, even on failure. */
qbr_status sync_describe_table(sync_log *log, const char *name, sync_table *out, qbr_error *error);

/** Moves @p table into @p log, for the next sync_describe_table() of that table only. Like any
 * description it may be outdated by then, which a later comparison detects. */
void sync_cache_description(sync_log *log, sync_table *table);

/** Discards the cached description of the table @p quoted, or all if that is nullptr. */
void sync_discard_descriptions(sync_log *log, const char *quoted);

/** Sets `source->definition` from the other members of @p source. */
void sync_write_definition(sync_table *source);

/** Returns @p definition, which is of SYNC_FORMAT, with `withholds_changes` set. */
const char *sync_make_withholding_definition(const char *definition, qb_arena *arena);

const char *sync_quote_name(sql_session *session, const char *name, qb_arena *arena);

/** Returns @p name qualified by @p schema. Both are quoted. */
const char *sync_qualify_name(const char *schema, const char *name, qb_arena *arena);

/** Adds a script variable to @p table, or replaces its value. */
void sync_set_variable(sync_table *table, const char *name, const char *value);

/** Like sync_set_variable(), with the expansion of @p template as the value. */
void sync_set_template_variable(sync_table *table, const char *name, const char *template);

/** Sets @p out to a number that changes with the table's description wherever the fingerprint does
 * not, or to 0 if the table must be described again. @p vars has the table's names. */
qbr_status sync_read_table_version(sync_log *log, const sql_var *vars, uint64_t *out,
                                   qb_arena *arena, qbr_error *error);

/** Reads the catalog fingerprint that detects changes which fire no trigger: comma-separated
 * tokens, a semicolon, and further text. Any difference means that rows may have changed, and a
 * missing token that rows may have been deleted. @p vars has the table's names. */
qbr_status sync_read_fingerprint(sync_log *log, const sql_var *vars, const char **out,
                                 qb_arena *arena, qbr_error *error);

/** Reads the fingerprint of the column types of the table named @p quoted, whose key is in
 * @p layout. See schemas/postgresql/sync/types.sql. */
qbr_status sync_read_type_fingerprint(sync_log *log, const char *quoted, const sync_layout *layout,
                                      const char **out, qb_arena *arena, qbr_error *error);

/** Expands @p template for each {column} and {index} of the key, with @p row as {row}, and joins
 * the results with @p separator. */
const char *sync_format_key(sql_table *table, const char *template, const char *separator,
                            const char *row);

void sync_format_trigger_name(const sync_log *log, const char *source, char out[SYNC_NAME_SIZE]);

qbr_status sync_read_layout(sync_layout *out, const char *definition, qb_arena *arena,
                            qbr_error *error);

/* images.c */

/** Like sync_format_image(), for the @p count columns at @p indexes of a SQLite table, or the first
 * @p count if that is nullptr. */
const char *sync_format_sqlite_image(sql_table *table, const char *row, const size_t *indexes,
                                     size_t count);

/** Returns the SQL expression that formats the row whose alias is @p row for the log. */
const char *sync_format_image(sql_session *session, sync_table *source, const char *row);

/* condition.c */

/** Sets `table->condition` to the canonical form of @p text. Fails unless @p text depends only on
 * the row, and runs no function of a less privileged role. */
qbr_status sync_resolve_condition(sync_log *log, sync_table *table, const char *text,
                                  qbr_error *error);

/** Whether two conditions, which may be "no value", differ only in white space and comments. */
bool sync_have_same_tokens(const sql_dialect *dialect, qb_span first, qb_span second);

/** Whether @p table has the condition of @p stored. On PostgreSQL, one value of --where can resolve
 * to another text after a column's type has changed, and is still the same condition. */
bool sync_has_same_condition(const sync_layout *stored, const sync_table *table);

/** Whether @p condition, which may be "no value", may refer to the column @p name. */
bool sync_condition_has_name(const sql_dialect *dialect, qb_span condition, qb_span name);

/** Whether `table->condition` may use the column at @p index. True for the key's first column, so
 * that there is always one. */
bool sync_is_in_condition(const sync_log *log, const sync_table *table, size_t index);

/** Returns the columns of sync_is_in_condition(), separated by commas, each after @p prefix. */
const char *sync_list_condition_columns(const sync_log *log, sync_table *table, const char *prefix);

/* catalog.c */

/** A list of quoted table names. */
typedef QB_VECTOR(const char *) sync_name_vector;

/** Appends the tables of `options.schema`, if set, to @p out, sorted and with the names in
 * @p arena. Omits partitions, and the tables of extensions and of qbridge. Fails if the schema does
 * not exist. */
qbr_status sync_list_schema_tables(sync_log *log, sync_name_vector *out, qb_arena *arena,
                                   qbr_error *error);

/** Sets @p out to `options.schema` as a layout spells it, in @p arena. The schema need not exist.
 */
qbr_status sync_resolve_schema(sync_log *log, const char **out, qb_arena *arena, qbr_error *error);

/** Sets @p out, in one query, to a number that changes whenever DDL may have affected one of
 * @p tables or a table of `options.schema`. Read it before the checks that it is to replace. DDL
 * that is undone between two calls may leave it unchanged. */
qbr_status sync_read_catalog_version(sync_log *log, const sync_name_vector *tables, uint64_t *out,
                                     qbr_error *error);

/* comparison.c */

/** The update that a capture requires. Each action from SYNC_RENEW on includes the previous one. */
typedef enum sync_action {
    SYNC_KEEP,
    SYNC_UPDATE_DEFINITION, /* Store the definition in the same capture. */
    SYNC_RENEW,             /* Make a new capture and new triggers. */
    SYNC_RESEND,            /* Send the rows again. */
    SYNC_TRUNCATE           /* Send a truncation before the rows. */
} sync_action;

typedef struct sync_plan {
    sync_action action;
    const char *reason; /* For SYNC_RESEND and SYNC_TRUNCATE. nullptr if requested by the user. */
    bool is_intact;     /* The table's triggers exist and have missed no change. */
    bool
        tracks_open_writes; /* The triggers meet the preconditions of sync_resolve_open_writes(). */
    bool has_new_condition; /* Set by sync_install_triggers(). */
    const char *state;      /* `state` and `last_key` are for the new capture. */
    const char *last_key;
    /* How many columns have been appended whose values need not be sent, because all are NULL. */
    size_t null_column_count;
} sync_plan;

qbr_status sync_check_intact(sync_log *log, const sql_var *vars, bool *is_intact, qbr_error *error);

/** Raises `plan->action` to what the columns, key, types and selection of @p table require,
 * compared with @p stored. Ignores triggers, partitions and truncation, and needs no log table. No
 * transaction may be open. */
qbr_status sync_compare_columns(sync_log *log, const sync_layout *stored, sync_table *table,
                                sync_plan *plan, qbr_error *error);

/** Sets `table->former_columns` to those of @p stored and its columns that @p table lacks. */
void sync_set_former_columns(sync_table *table, const sync_layout *stored);

/** Sets @p is_found if one of the last @p column_count columns of @p table may hold a value that no
 * change has carried. */
qbr_status sync_find_unsent_value(sync_log *log, sync_table *table, size_t column_count,
                                  bool *is_found, qbr_error *error);

/** Compares @p table with its current @p capture. */
qbr_status sync_plan_update(sync_log *log, const sync_capture *capture, sync_table *table,
                            sync_plan *out, qbr_error *error);

/* open_writes.c */

/** For SQLite: creates the stack of open writes of @p table. */
qbr_status sync_create_write_stack(sync_log *log, sync_table *table, qbr_error *error);

/** Creates the BEFORE trigger of @p event, which is "insert", "update" or "delete". Under the
 * condition @p is_source it pushes the write, and then runs @p statements. */
qbr_status sync_create_push_trigger(sync_log *log, sync_table *table, const char *event,
                                    const char *is_source, const char *statements,
                                    qbr_error *error);

/** Returns the statements with which the AFTER trigger of @p event pops the write. */
const char *sync_format_pop(sync_table *table, const char *event);

/** Finds none except on SQLite. */
qbr_status sync_find_open_write(sync_log *log, const sql_var *vars, bool *is_found,
                                qbr_error *error);

/** Sets @p is_missed if an open write has changed @p table, and otherwise deletes the open writes.
 * The table must have a current capture of SYNC_FORMAT, with intact triggers and the same key. */
qbr_status sync_resolve_open_writes(sync_log *log, sync_table *table, bool *is_missed,
                                    qbr_error *error);

/* checks.c */

void sync_report_warning(const sync_log *log, const char *table, const char *text);

/** Warns that the rows of @p table are sent again for @p reason. */
void sync_report_resend(const sync_log *log, const char *table, const char *reason, bool truncates);

/** Fails if the dialect's @p file selects a row, whose columns are the error message and hint. */
qbr_status sync_run_check(sync_log *log, const char *file, const sql_var *vars, qbr_error *error);

/** Begins a transaction that reads all the rows of @p table and runs no other role's code, or fails
 * if that is impossible. Call sync_end_transaction() even on failure. */
qbr_status sync_begin_reading(sync_log *log, const sync_table *table, qbr_error *error);

/** Fails if changes of @p table could be missed, unless `options.allow_loss` is set. With
 * @p is_unchanged, checks only the risks that new triggers introduce. */
qbr_status sync_check_risks(sync_log *log, sync_table *table, bool is_unchanged, qbr_error *error);

/* locking.c */

/** Returns the id of the node's lock that the job which drains @p log holds. */
uint64_t sync_get_lock_id(const sync_log *log);

/** Runs @p operation under a lock that serializes changes to the log's captures among the jobs of
 * one node. */
qbr_status sync_run_with_lock(sync_log *log, qbr_status (*operation)(void *, qbr_error *),
                              void *context, qbr_error *error);

/** Runs a script that changes the triggers of the table in @p vars, inside a transaction. If the
 * table is in use, fails with QBR_TRANSIENT, having delayed writers for about 100 ms at a time.
 */
qbr_status sync_run_trigger_script(sync_log *log, const char *file, const sql_var *vars,
                                   qbr_error *error);

/** Like sync_end_transaction(), for a transaction that ran sync_run_trigger_script(). After a lock
 * timeout, @p error names the blocking session. */
qbr_status sync_end_trigger_change(sync_log *log, const sql_var *vars, qbr_status status,
                                   qbr_error *error);

/* named_tables.c */

/** Handles one named table. A failure names the table. */
typedef qbr_status sync_named_table_fn(sync_log *log, sync_named_table *table, void *context,
                                       qbr_error *error);

/** Sets `named_tables` to the tables of `options.tables` and `options.schema`. A table that was
 * listed before keeps its state. Then calls sync_check_unlisted_tables(). */
qbr_status sync_list_named_tables(sync_log *log, qbr_error *error);

/** Calls sync_list_named_tables(), and then @p visit for each table.
 *
 * Any failure for a table with `is_required`, and any but QBR_FAILED, ends the visit. After
 * QBR_FAILED for another table the visit continues. With @p is_first_setup it then fails, and names
 * all such tables. Otherwise the table is skipped with a warning, which is not repeated, unless
 * sync_may_skip_table() ends the visit. */
qbr_status sync_visit_named_tables(sync_log *log, bool is_first_setup, sync_named_table_fn *visit,
                                   void *context, qbr_error *error);

/** Like sync_visit_named_tables() after the first set-up. Also stores the options of
 * `options.schema` and the tables' captures on the node. */
qbr_status sync_start_named_tables(sync_log *log, sync_named_table_fn *start, void *context,
                                   qbr_error *error);

/** Returns the entry for the table @p quoted as of the last visit, or nullptr. */
sync_named_table *sync_find_named_table(const sync_log *log, const char *quoted);

/** Fails if the last visit skipped a table. For the end of a job. */
qbr_status sync_check_skipped_tables(const sync_log *log, qbr_error *error);

/** Warns that the table @p quoted feeds the queue, although this run does not name it. */
void sync_report_unnamed_table(const sync_log *log, const char *quoted);

void sync_free_named_tables(sync_log *log);

/* mariadb_triggers.c */

qbr_status sync_create_mariadb_triggers(sync_log *log, sync_table *table, qbr_error *error);

/* sqlite_triggers.c */

/** For SQLite: sets `table->conflict_condition` and {clashes}, which depend on the selection. */
qbr_status sync_read_conflicts(sync_log *log, sync_table *table, qbr_error *error);

/** For SQLite: shortens the triggers' search for new unique indexes to the catalog's future
 * entries. See schemas/sqlite/sync/index_check.sql. */
qbr_status sync_advance_index_check(sync_log *log, qbr_error *error);

qbr_status sync_create_sqlite_triggers(sync_log *log, sync_table *table, qbr_error *error);

/* triggers.c */

/** Sets `table->capture` to an id that no loaded capture has. */
void sync_assign_capture_id(const sync_log *log, sync_table *table);

qbr_status sync_insert_capture(sync_log *log, const sync_table *table, const char *state,
                               const char *last_key, qbr_error *error);

/** Gives @p table a new capture and new triggers as @p plan requires, in a transaction of its own.
 * May raise `plan->action`. The caller reloads the table's captures. */
qbr_status sync_install_triggers(sync_log *log, sync_table *table, bool is_first, sync_plan *plan,
                                 qbr_error *error);

/** For PostgreSQL: gives @p table triggers and a `live` capture, with no snapshot, in the caller's
 * open transaction. The log must be installed, and the captures loaded. End the transaction with
 * sync_end_trigger_change(), and after a rollback call sync_load_captures(). */
qbr_status sync_create_live_triggers(sync_log *log, sync_table *table, qbr_error *error);

/** For PostgreSQL: drops the triggers of @p capture in the caller's open transaction, which
 * sync_end_trigger_change() ends. The registry and the log are unchanged. */
qbr_status sync_drop_capture_triggers(sync_log *log, const sync_capture *capture, qbr_error *error);

/** The template variables from a capture's stored definition. The table may no longer exist. */
typedef struct sync_stored_table {
    qb_arena arena;
    char trigger[SYNC_NAME_SIZE];
    const char *name;
    const char *source;
    sync_layout layout;
    sql_var vars[11];
} sync_stored_table;

/** @p out must be zero-initialized. The caller frees `out->arena`, even on failure. */
qbr_status sync_load_stored_table(sync_log *log, const sync_capture *capture,
                                  sync_stored_table *out, qbr_error *error);

/** Sets the table's capture to `changing`, so that it starts again with a truncation. */
qbr_status sync_record_gap(sync_log *log, const sync_stored_table *table, qbr_error *error);

/** Drops the triggers of @p table, in a transaction of its own. */
qbr_status sync_drop_triggers(sync_log *log, const sync_stored_table *table, qbr_error *error);

/* reconcile.c */

typedef qbr_status sync_table_fn(sync_log *log, sync_table *table, qbr_error *error);

/** Describes table @p name and calls @p visit. A permanent failure names the table. */
qbr_status sync_visit_table(sync_log *log, const char *name, sync_table_fn *visit,
                            qbr_error *error);

/** Checks that the named tables can be captured, before anything is created. */
qbr_status sync_validate_tables(sync_log *log, qbr_error *error);

/** Like sync_validate_tables(), with @p check in place of the checks for triggers. */
qbr_status sync_validate_tables_with(sync_log *log, sync_table_fn *check, qbr_error *error);

/** Starts to capture each named table, or renews its triggers if it has changed. */
qbr_status sync_start_captures(sync_log *log, qbr_error *error);

/** Like sync_start_captures(), and also for the other captured tables. Does nothing if no DDL has
 * run and no gap was recorded since the last call. The captures must have just been loaded. */
qbr_status sync_reconcile_captures(sync_log *log, qbr_error *error);

/* removal.c */

/** Fails because a removal would lose changes, for @p reason. */
qbr_status sync_refuse_removal(const char *reason, qbr_error *error);

typedef qbr_status sync_stop_fn(sync_log *log, const sync_stored_table *table, qbr_error *error);

/** Calls @p stop for each captured table that the options name, and then reloads the captures. */
qbr_status sync_visit_removed_tables(sync_log *log, sync_stop_fn *stop, qbr_error *error);

/** Drops the registry if no sync has a row there. */
qbr_status sync_drop_empty_registry(sync_log *log, qbr_error *error);

/** Drops the triggers of the named tables, and marks their captures as removed. */
qbr_status sync_stop_captures(sync_log *log, qbr_error *error);

/** Deletes the log rows and registry rows of removed captures. Drops the log and the registry if no
 * capture uses them. */
qbr_status sync_purge_removed_captures(sync_log *log, qbr_error *error);

/* snapshot.c */

/** Returns the capture whose snapshot is copied next, or nullptr. */
const sync_capture *sync_find_pending_snapshot(const sync_log *log);

/** Copies the next range of the rows of @p capture into the log. After a transient error, reduces
 * the range size for the next call instead. */
qbr_status sync_copy_next_range(sync_log *log, const sync_capture *capture, qbr_error *error);

void sync_snapshot_free(struct sync_snapshot *snapshot);

/* translator.c */

/** Its context is the sync_log. */
extern const sql_translator_ops sync_translator;

#endif
