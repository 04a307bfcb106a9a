/* MariaDB and MySQL, which share most of their SQL. */
#include "sql/core/dialect.h"

static const sql_error_rule errors[] = {
    {"", 1062, QBR_ITEM, QBR_CAUSE_EXISTS},
    {"", 1265, QBR_ITEM, QBR_CAUSE_OTHER},      /* Not one of an ENUM's values. */
    {"", 1364, QBR_ITEM, QBR_CAUSE_MISFIT},     /* A column needs a value. */
    {"", 1366, QBR_ITEM, QBR_CAUSE_OTHER},      /* Not in the column's character set. */
    {"", 1267, QBR_ITEM, QBR_CAUSE_OTHER},      /* The same, in a comparison with its key. */
    {"", 3988, QBR_ITEM, QBR_CAUSE_OTHER},      /* The same, on MySQL. */
    {"", 1977, QBR_ITEM, QBR_CAUSE_OTHER},      /* Not in the target character set of CONVERT. */
    {"", 3854, QBR_ITEM, QBR_CAUSE_OTHER},      /* The same, in CONCAT on MySQL. */
    {"", 3819, QBR_ITEM, QBR_CAUSE_OTHER},      /* MySQL's CHECK. */
    {"", 1526, QBR_ITEM, QBR_CAUSE_OTHER},      /* No partition takes the row. */
    {"", 1644, QBR_ITEM, QBR_CAUSE_OTHER},      /* SIGNAL, with whatever SQLSTATE. */
    {"", 6138, QBR_ITEM, QBR_CAUSE_OTHER},      /* Not a VECTOR. */
    {"", 1205, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* Lock wait timeout. */
    {"", 1467, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* The same, for the AUTO_INCREMENT lock. */
    {"", 1614, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* The branch was in a deadlock. */
    {"", 1969, QBR_TRANSIENT, QBR_CAUSE_TOO_LARGE}, /* max_statement_time */
    {"", 3024, QBR_TRANSIENT, QBR_CAUSE_TOO_LARGE}, /* MySQL's max_execution_time */
    {"", 1290, QBR_TRANSIENT, QBR_CAUSE_OTHER},     /* read_only, as during a failover. */
    {"", 1053, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    {"", 1927, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    {"", 2006, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    {"", 2013, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    {0},
};

static const sql_error_rule prepare_errors[] = {
    /* Finished, or still attached to the session that prepared the branch. */
    {"", 1397, QBR_TRANSIENT, QBR_CAUSE_NOT_FOUND},
    /* A branch that changed nothing gives this error once its session has ended. */
    {"", 1402, QBR_TRANSIENT, QBR_CAUSE_NOT_FOUND},
    {0},
};

/* Named locks are how recovery finds a run's sessions. They cannot be shared, so each open
 * transaction has one of its own. */
#define LOCK "'qbridge.{run}.{slot}'"
#define ACQUIRE_LOCK "DO GET_LOCK(" LOCK ", 0)"
#define LOCK_OWNER(slot) "IS_USED_LOCK('qbridge.{run}." #slot "')"
#define LOCK_OWNERS(a, b, c, d)                                                                    \
    LOCK_OWNER(a) ", " LOCK_OWNER(b) ", " LOCK_OWNER(c) ", " LOCK_OWNER(d)
#define XID "'{transaction}', '{part}'"

/* clang-format off */
#define SHARED_TRAITS \
    .quote = "`", \
    .errors = errors, \
    .syntax = {.has_backslash_escapes = true, .has_hash_comments = true, \
               .has_backtick_quotes = true}, \
    .max_params = 30000, \
    .overlap = SQL_OVERLAP_ROW_LOCKS, \
    /* Without strict mode, text that is too long is cut without an error. Under REPEATABLE READ \
     * a claim that reaches the end of the table would block its writers. A global \
     * sql_select_limit would truncate every result, the list of a table's columns too. */ \
    .setup = {"SET SESSION sql_mode = CONCAT_WS(',', NULLIF(REPLACE(REPLACE(@@sql_mode," \
              " 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), 'PAD_CHAR_TO_FULL_LENGTH'," \
              " 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES'," \
              " 'NO_AUTO_VALUE_ON_ZERO'), innodb_lock_wait_timeout = 5, lock_wait_timeout = 5," \
              " foreign_key_checks = 1, unique_checks = 1, completion_type = 0," \
              " sql_select_limit = 18446744073709551615, sql_big_selects = 1," \
              " sql_safe_updates = 0, sql_auto_is_null = 0", \
              "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"}, \
    .use_utc = "SET SESSION time_zone = '+00:00'", \
    .begin = {"START TRANSACTION", ACQUIRE_LOCK}, \
    .begin_snapshot = {"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION"}, \
    .begin_copy = {"START TRANSACTION"}, \
    .copy_rows = {"DROP TEMPORARY TABLE IF EXISTS {copy}", \
                  "CREATE TEMPORARY TABLE {copy} ({key} BIGINT AUTO_INCREMENT PRIMARY KEY)" \
                  " AS {query}"}, \
    .release_run_lock = "DO RELEASE_LOCK(" LOCK ")", \
    .fence = "SELECT COUNT(id), MAX(id) FROM (SELECT COALESCE(" LOCK_OWNERS(0, 1, 2, 3) ", " \
             LOCK_OWNERS(4, 5, 6, 7) ", " LOCK_OWNERS(8, 9, 10, 11) ", " LOCK_OWNERS(12, 13, 14, 15) \
             ") AS id) holder", \
    .kill_session = "KILL {session}", \
    .has_savepoints = true, \
    .counts_write_statements = true, \
    .replaces_savepoint = true, \
    .dry_run_ddl = "PREPARE qbridge FROM '{ddl}'", \
    .limit = {" LIMIT {count}"}, \
    .lock_rows = " FOR UPDATE", \
    .ordered_join = "STRAIGHT_JOIN", \
    .has_unchecked_writers = true, \
    .explain = "EXPLAIN ", \
    .size_of = "OCTET_LENGTH({value})", \
    .needs_delete_limit = true, \
    .insert_defaults = " () VALUES ()", \
    .has_multirow_values = true, \
    /* INSERT IGNORE would also turn bad values into warnings. */ \
    .on_conflict_discard = " ON DUPLICATE KEY UPDATE {first} = {first}", \
    .on_conflict_update = " ON DUPLICATE KEY UPDATE ", \
    .on_conflict_keep = " ON DUPLICATE KEY UPDATE {first} = {first}", \
    .assign_new = "{column} = VALUES({column})", \
    .conflicts_on_any_key = true
/* clang-format on */

const sql_dialect sql_mariadb = {
    .name = "mariadb",
    .product = "MariaDB",
    SHARED_TRAITS,
    .begin_branch = {"XA START " XID, ACQUIRE_LOCK},
    .rollback_active_branch = {"XA END " XID, "XA ROLLBACK " XID},
    .prepare = {"XA END " XID, "XA PREPARE " XID},
    .commit_prepared = "XA COMMIT " XID,
    .rollback_prepared = "XA ROLLBACK " XID,
    /* The ODBC driver expects no rows from a bare XA RECOVER, and loses protocol sync. */
    .list_prepared = "BEGIN NOT ATOMIC XA RECOVER; END",
    .prepare_errors = prepare_errors,
    .has_insert_returning = true,
    .json_function = "JSON_COMPACT",
    .list_warnings = "SHOW WARNINGS",
    .no_wait_prefix = "SET STATEMENT innodb_lock_wait_timeout = 0 FOR ",
    /* From 10.7. */
    .rollback_and_get_failed_row =
        "BEGIN NOT ATOMIC GET DIAGNOSTICS CONDITION 1 @qbridge = ROW_NUMBER;"
        " ROLLBACK TO SAVEPOINT qbridge; SELECT @qbridge; END",

    .supports_capture = true,
    .run_stored = "BEGIN NOT ATOMIC EXECUTE IMMEDIATE @qbridge; END",
    .share_rows = " LOCK IN SHARE MODE",
    .no_wait = " NOWAIT",
};

/* MySQL has XA too, but every way to list its branches, or its warnings, desynchronizes MariaDB's
 * driver. */
const sql_dialect sql_mysql = {.name = "mariadb",
                               .product = "MySQL",
                               .hides_triggers = true,
                               .has_fast_catalog = true,
                               SHARED_TRAITS};
