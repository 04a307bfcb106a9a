#include "sql/core/dialect.h"

static const sql_error_rule errors[] = {
    {"2200H", 0, QBR_FAILED, QBR_CAUSE_OTHER}, /* A sequence is exhausted. */
    {"P0", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* RAISE, in a trigger. */
    {"54000", 0, QBR_ITEM, QBR_CAUSE_OTHER},   /* Too large for an index. */
    {"54001", 0, QBR_ITEM, QBR_CAUSE_OTHER},   /* JSON that nests too deep. */
    {"53", 0, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* Out of disk, memory or connections. */
    {"55P03", 0, QBR_TRANSIENT, QBR_CAUSE_OTHER},
    {"57014", 0, QBR_TRANSIENT, QBR_CAUSE_TOO_LARGE},    /* statement_timeout */
    {"25006", 0, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED}, /* A pool now leads to a standby. */
    {"57P", 0, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    {0},
};

/* The meaning of these SQLSTATEs for PREPARE TRANSACTION and COMMIT PREPARED. */
static const sql_error_rule prepare_errors[] = {
    {"0A000", 0, QBR_FAILED, QBR_CAUSE_CANNOT_PREPARE},    /* NOTIFY, or a temporary table. */
    {"55000", 0, QBR_TRANSIENT, QBR_CAUSE_CANNOT_PREPARE}, /* Turned off, or the branch is busy. */
    {"53200", 0, QBR_TRANSIENT, QBR_CAUSE_CANNOT_PREPARE}, /* Every slot is taken. */
    {"42704", 0, QBR_TRANSIENT, QBR_CAUSE_NOT_FOUND},      /* Finished, or not prepared yet. */
    {0},
};

/* Recovery finds a run's sessions by the lock, which works behind a connection pool too. */
#define BEGIN                                                                                      \
    {"BEGIN ISOLATION LEVEL READ COMMITTED",                                                       \
     "SELECT pg_advisory_xact_lock_shared(CAST({:run} AS bigint))"}
#define IDS_AS(type) "CAST({:ids} AS " type "[])"

const sql_dialect sql_postgresql = {
    .name = "postgresql",
    .product = "PostgreSQL",
    .quote = "\"",
    .overlap = SQL_OVERLAP_ROW_LOCKS,
    .errors = errors,
    .warnings_are_notices = true,
    .syntax = {.nests_comments = true, .has_dollar_quotes = true},
    .max_params = 32767,

    /* The time zone and the order of day and month stay as they are, for --where and defaults. */
    .setup = {"SELECT set_config('DateStyle', 'ISO', {local}),"
              " set_config('IntervalStyle', 'iso_8601', {local}),"
              " set_config('extra_float_digits', '3', {local}),"
              " set_config('bytea_output', 'hex', {local}),"
              " set_config('array_nulls', 'on', {local}),"
              " set_config('xmloption', 'content', {local}),"
              " set_config('jit', 'off', {local}),"
              " set_config('lock_timeout', '5s', {local}),"
              " set_config('synchronous_commit', CASE current_setting('synchronous_commit')"
              " WHEN 'off' THEN 'on' ELSE current_setting('synchronous_commit') END, {local})"},

    .begin = BEGIN,
    /* To an earlier snapshot, a table that has been truncated or rewritten appears empty. */
    .begin_snapshot = {"BEGIN ISOLATION LEVEL REPEATABLE READ",
                       "LOCK TABLE {table} IN ACCESS SHARE MODE"},
    .begin_copy = {"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE"},
    .copy_rows = {"CREATE TEMPORARY TABLE {copy} AS SELECT row_number() OVER () AS {key}, * FROM "
                  "({query}) ordered",
                  "ALTER TABLE {copy} ADD PRIMARY KEY ({key})"},
    .begin_borrowed = {"BEGIN", "SELECT set_config('synchronous_commit', 'on', true)"
                                " WHERE current_setting('synchronous_commit') = 'off'"},
    .has_savepoints = true,
    .begin_branch = BEGIN,
    .rollback_active_branch = {"ROLLBACK"},
    .prepare = {"PREPARE TRANSACTION '{branch}'"},
    .commit_prepared = "COMMIT PREPARED '{branch}'",
    .rollback_prepared = "ROLLBACK PREPARED '{branch}'",
    .assume_owner_role =
        {"SELECT set_config('role', owner, false) FROM pg_prepared_xacts WHERE gid = '{branch}'",
         "RESET ROLE"},
    .list_prepared = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()"
                     " ORDER BY prepared",
    /* Terminating a wait for a synchronous standby would report a local commit as replicated. */
    .fence = "SELECT count(*), count(CASE WHEN {insist} AND usename = session_user"
             " AND wait_event IS DISTINCT FROM 'SyncRep' THEN pg_terminate_backend(pid) END)"
             " FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)"
             " WHERE locktype = 'advisory' AND pid IS NOT NULL AND objsubid = 1"
             " AND (classid::bigint << 32 | objid::bigint) = {run}",
    /* Unlike the id of a one-phase commit, that of a prepared transaction is never reused. */
    .get_native_xid = "SELECT COALESCE(txid_current_if_assigned(), 0)",
    .was_rolled_back = "SELECT CASE WHEN {trace} < txid_snapshot_xmax(txid_current_snapshot())"
                       " THEN CAST(txid_status({trace}) = 'aborted' AS integer) END",
    .enable_prepare_hint = "set max_prepared_transactions to about 32, and restart PostgreSQL",
    .prepare_errors = prepare_errors,
    /* Only a transaction that has written to the log waits for the standbys at commit. */
    .await_replication = "SELECT pg_logical_emit_message(true, 'qbridge', '')"
                         " WHERE current_setting('synchronous_standby_names') <> ''",

    .limit = {" LIMIT {count}"},
    .size_of = "octet_length({value})",
    .has_row_values = true,
    .has_fast_offset = true,
    .has_update_returning = true,
    .lock_rows = " FOR UPDATE",
    .explain = "EXPLAIN ",
    .check_empty = "SELECT CASE WHEN pg_relation_size(to_regclass({:table})) < {rows} * 500.0"
                   " THEN CAST(NOT EXISTS (SELECT FROM {table}) AS integer) END",
    .row_id = {"ctid", "tableoid::text || ':' || ctid::text"},
    /* The subquery hides the array's length, which would make the planner choose a full scan. */
    .match_row_ids =
        {"ctid = ANY (CAST((SELECT " IDS_AS("tid") ") AS tid[]))",
         "ctid = ANY (ARRAY(SELECT split_part(unnest(" IDS_AS(
             "text") "), ':', 2)::tid))"
                     " AND tableoid::text || ':' || ctid::text IN (SELECT unnest(" IDS_AS(
                         "text") "))"},

    .supports_capture = true,
    .share_rows = " FOR SHARE",
    .no_wait = " NOWAIT",

    .utc_suffix = "+00",
    .has_insert_returning = true,
    .has_multirow_values = true,
    .has_unnest = true,
    .override_identity = " OVERRIDING SYSTEM VALUE",
    /* 1259 is the oid of pg_class. */
    .lock_sequence = "SELECT pg_advisory_xact_lock(1259, CAST(CAST(CAST(CAST({:sequence} AS text)"
                     " AS regclass) AS oid) AS integer))",
    .insert_defaults = " DEFAULT VALUES",
    .on_conflict_discard = " ON CONFLICT DO NOTHING",
    .on_conflict_update = " ON CONFLICT ({key}) DO UPDATE SET ",
    .on_conflict_keep = " ON CONFLICT ({key}) DO NOTHING",
    .assign_new = "{column} = EXCLUDED.{column}",
};
