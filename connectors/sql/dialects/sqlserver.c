/* SQL Server 2016 or later. Follows Microsoft's documentation; no test runs against this
 * database. */
#include "sql/core/dialect.h"

#include <limits.h>

static const sql_error_rule errors[] = {
    {"", 2601, QBR_ITEM, QBR_CAUSE_EXISTS},
    {"", 2627, QBR_ITEM, QBR_CAUSE_EXISTS},
    {"", 2628, QBR_ITEM, QBR_CAUSE_OTHER},      /* Would be truncated. */
    {"", 8114, QBR_ITEM, QBR_CAUSE_OTHER},      /* Cannot be converted. */
    {"", 8169, QBR_ITEM, QBR_CAUSE_OTHER},      /* Not a uniqueidentifier. */
    {"", 1222, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* LOCK_TIMEOUT */
    {0},
};

static const sql_code_range item_error_ranges[] = {
    {9400, 9465},     /* Not XML. */
    {50000, INT_MAX}, /* RAISERROR or THROW, in a trigger. */
    {0},
};

const sql_dialect sql_sqlserver = {
    .name = "sqlserver",
    .product = "Microsoft SQL Server",
    .quote = "\"",
    .errors = errors,
    .item_error_ranges = item_error_ranges,
    .syntax = {.nests_comments = true, .has_bracket_quotes = true},
    .max_params = 1000,          /* The limits are 2100 parameters, and 1000 rows of VALUES. */
    .overlap = SQL_OVERLAP_NONE, /* READPAST does not skip page locks. */

    /* XACT_ABORT makes an error undo the transaction, which leaves no use for savepoints. */
    .setup = {"SET XACT_ABORT, QUOTED_IDENTIFIER, ANSI_WARNINGS ON",
              "SET NOCOUNT OFF; SET TEXTSIZE 2147483647",
              "SET LOCK_TIMEOUT 5000; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"},

    /* The hints that lock rows follow the table's name, so they are in catalog/table.sql. */
    .limit = {" OFFSET 0 ROWS FETCH NEXT {count} ROWS ONLY"},
    .size_of = "DATALENGTH({value})",

    .identity_insert = "SET IDENTITY_INSERT {table} {on}",
    .insert_defaults = " DEFAULT VALUES",
    .has_multirow_values = true,
};
