#include "sql/core/dialect.h"

/* Its driver gives every failure the same SQLSTATE. */
static const sql_error_rule errors[] = {
    {"", 5, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* BUSY */
    {"", 6, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* LOCKED */
    {"", 18, QBR_ITEM, QBR_CAUSE_TOO_LARGE},
    {"", 19, QBR_ITEM, QBR_CAUSE_OTHER}, /* CONSTRAINT */
    {"", 20, QBR_ITEM, QBR_CAUSE_OTHER}, /* MISMATCH */
    {0},
};

const sql_dialect sql_sqlite = {
    .name = "sqlite",
    .product = "SQLite",
    .quote = "\"",
    .errors = errors,
    .syntax = {.has_bracket_quotes = true, .has_backtick_quotes = true},
    .max_params = 900, /* Expressions nest at most 1000 deep, and a match is a chain of ORs. */
    .overlap = SQL_OVERLAP_SINGLE_WRITER,

    /* With FULL, deleting a rollback journal, which is the commit, is not synced. */
    .setup = {"PRAGMA synchronous = EXTRA", "PRAGMA foreign_keys = ON",
              "PRAGMA cache_size = -8000"},
    .begin = {"BEGIN IMMEDIATE"},
    .begin_snapshot = {"BEGIN"},
    .begin_copy = {"BEGIN"},
    .copy_rows = {"CREATE TEMPORARY TABLE {copy} AS {query}"},
    .json_function = "json",
    .begin_borrowed = {"PRAGMA synchronous = EXTRA", "BEGIN IMMEDIATE"},
    .has_savepoints = true,

    .limit = {" LIMIT {count}"},
    .get_data_version = "PRAGMA data_version",
    .explain = "EXPLAIN ",
    .size_of = "length(CAST({value} AS BLOB))",
    .has_row_values = true,

    .row_id = {"_rowid_"},

    .supports_capture = true,

    .abort_on_conflict = " OR ABORT",
    .insert_defaults = " DEFAULT VALUES",
    .insert_until_error = "INSERT OR FAIL",
    .count_inserted = "SELECT changes()",
    .has_insert_returning = true,
    .has_multirow_values = true,
    .on_conflict_discard = " ON CONFLICT DO NOTHING",
    .on_conflict_update = " ON CONFLICT ({key}) DO UPDATE SET ",
    .on_conflict_keep = " ON CONFLICT ({key}) DO NOTHING",
    .assign_new = "{column} = excluded.{column}",
};
