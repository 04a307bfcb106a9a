/* A comparison has three passes over its tables: their definitions, a scan of their rows, and a
 * recheck of the keys that differed. So one wait for the changes in transit serves every table. */
#include "verify/run.h"

#include "base/wait.h"
#include "node/address.h"
#include "sql/verify/query.h"
#include "sql/verify/scan.h"
#include "sql/verify/sequences.h"

enum {
    DEFAULT_WAIT_MS = 10000,
    DEFAULT_LIMIT = 20
};

typedef qbr_status table_pass_fn(verify_table *table, qbr_error *error);

#define CREATION_HINT "an apply with --create-tables creates it with the sync's next change"

static qbr_status compare_definitions(verify_table *table, qbr_error *error)
{
    const qbr_status status = verify_open_table(table, error);
    if (status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND)
        verify_report_finding(table, QBR_DIFFERENCE_SCHEMA, error->message,
                              "create the table, or name another with --map-table; " CREATION_HINT);
    else if (status != QBR_OK)
        return status;
    for (size_t i = 0; i < table->pair.mismatches.count; i++) {
        const sql_mismatch *mismatch = &table->pair.mismatches.items[i];
        if (sql_mismatch_is_warning(mismatch))
            verify_warn_about_table(table, mismatch->text);
        else
            verify_report_finding(table, QBR_DIFFERENCE_SCHEMA, mismatch->text,
                                  mismatch->type == SQL_MISMATCH_MISSING_COLUMN
                                      ? "add the column, or name another with --map; " CREATION_HINT
                                      : mismatch->hint);
    }
    if (table->pair.column_count == 0)
        verify_finish_table(table);
    return QBR_OK;
}

static qbr_status count_rows(verify_table *table, qbr_error *error)
{
    verify_run *run = table->run;
    int64_t row_count = 0;
    /* The scan reports a failure that persists. */
    if (run->total_row_count >= 0 &&
        verify_count_rows(&table->pair.sides[VERIFY_SOURCE], &row_count, error) == QBR_OK)
        run->total_row_count += row_count;
    else
        run->total_row_count = -1;
    return QBR_OK;
}

static qbr_status scan_table(verify_table *table, qbr_error *error)
{
    verify_run *run = table->run;
    verify_pair *pair = &table->pair;
    uint64_t row_counts[VERIFY_SIDE_COUNT] = {0};
    table->source_sequences =
        qb_arena_alloc_array(&pair->arena, pair->column_count, sizeof *table->source_sequences);
    if (!table->source_sequences)
        return qb_fail_memory(error);
    for (size_t i = 0; i < pair->column_count; i++)
        table->source_sequences[i] = verify_read_source_sequence(pair, i);
    table->start_offset = run->differences.size;
    if (verify_scan_pair(pair, &run->differences, row_counts, verify_report_progress, run, error) !=
        QBR_OK)
        return error->status;
    table->end_offset = run->differences.size;
    table->scanned_at = qb_monotonic_ms();
    table->result.source_row_count = row_counts[VERIFY_SOURCE];
    table->result.replica_row_count = row_counts[VERIFY_REPLICA];
    return table->start_offset == table->end_offset ? verify_conclude_table(table, error) : QBR_OK;
}

static bool ends_run(const verify_run *run, qbr_status status)
{
    return status == QBR_USAGE || run->is_cancelled ||
           run->databases[VERIFY_SOURCE].session->connection->is_broken ||
           run->databases[VERIFY_REPLICA].session->connection->is_broken;
}

/* Calls @p pass for each unfinished table. Most failures end only that table. */
static qbr_status run_pass(verify_run *run, table_pass_fn *pass, qbr_error *error)
{
    for (size_t i = 0; i < run->table_count; i++) {
        verify_table *table = &run->tables[i];
        const qbr_status status = table->is_finished ? QBR_OK : pass(table, &table->failure);
        if (status == QBR_OK)
            continue;
        qb_error_add_prefix(&table->failure, "cannot verify table %s", table->result.table);
        if (ends_run(run, status)) {
            *error = table->failure;
            return status;
        }
        table->result.error = &table->failure;
        verify_finish_table(table);
    }
    return QBR_OK;
}

static qbr_status open_databases(verify_run *run, qbr_error *error)
{
    const char *const addresses[] = {run->options.database, run->options.replica};
    for (size_t i = 0; i < VERIFY_SIDE_COUNT; i++) {
        if (verify_database_open(&run->databases[i], address_connect, addresses[i], error) !=
            QBR_OK) {
            qb_error_add_prefix(error, "the %s", i == VERIFY_SOURCE ? "source" : "replica");
            return error->status;
        }
    }
    run->delivery.session = run->databases[VERIFY_SOURCE].session;
    return QBR_OK;
}

static qbr_status compare_tables(verify_run *run, bool *is_equal, qbr_error *error)
{
    const qbr_verify_options *options = &run->options;
    bool are_sequences_ready = false;
    if (sql_mapping_parse(&run->rules.settings.mapping, options->table_map, options->column_map,
                          error) != QBR_OK ||
        open_databases(run, error) != QBR_OK || verify_list_tables(run, error) != QBR_OK ||
        run_pass(run, compare_definitions, error) != QBR_OK ||
        (options->on_progress && run_pass(run, count_rows, error) != QBR_OK) ||
        run_pass(run, scan_table, error) != QBR_OK ||
        run_pass(run, verify_recheck_table, error) != QBR_OK ||
        verify_check_unowned_sequences(run, &are_sequences_ready, error) != QBR_OK)
        return error->status;
    size_t equal_count = 0;
    size_t failure_count = 0;
    for (size_t i = 0; i < run->table_count; i++) {
        const qbr_verified_table *result = &run->tables[i].result;
        equal_count += result->is_equal ? 1 : 0;
        if (result->error && failure_count++ == 0)
            *error = *result->error;
    }
    if (failure_count > 1)
        qb_error_add_prefix(error, "%zu tables were not compared; the first", failure_count);
    *is_equal = equal_count == run->table_count && are_sequences_ready;
    return failure_count > 0 ? qb_error_set_status(error, QBR_FAILED) : QBR_OK;
}

static void free_run(verify_run *run)
{
    for (size_t i = 0; i < run->table_count; i++) {
        verify_pair_free(&run->tables[i].pair);
        QB_VECTOR_FREE(&run->tables[i].selection.entries);
    }
    for (size_t i = 0; i < VERIFY_SIDE_COUNT; i++)
        verify_database_close(&run->databases[i]);
    sync_sequence_list_free(&run->sequences);
    sync_inventory_free(&run->inventory);
    sql_replica_settings_free(&run->rules.settings);
    sql_spool_free(&run->differences);
    qb_arena_free(&run->arena);
}

qbr_status qbr_verify(bool *is_equal, qbr_node *node, const qbr_verify_options *options,
                      qbr_error *error)
{
    verify_run run = {0};
    *is_equal = false;
    if (read_options(&run.options, sizeof run.options, options, error) != QBR_OK)
        return error->status;
    if (!run.options.database || !run.options.replica)
        return qb_fail(error, QBR_USAGE, "qbr_verify_options.database or .replica is NULL");
    if (!run.options.schema && !(run.options.tables && run.options.tables[0]))
        return qb_fail(error, QBR_USAGE, "verify needs --table or --schema");
    if (run.options.limit == 0)
        run.options.limit = DEFAULT_LIMIT;
    sql_replica_settings_init(&run.rules.settings);
    run.rules.allows_rounding = run.options.round;
    run.rules.allows_loss = run.options.allow_loss;
    run.delivery = (delivery_context){.node = node, .timeout_ms = DEFAULT_WAIT_MS};
    if (run.options.wait_ms > 0)
        run.delivery.timeout_ms = (int64_t)qb_min((size_t)run.options.wait_ms, INT32_MAX);
    const qbr_status status = compare_tables(&run, is_equal, error);
    free_run(&run);
    return status;
}
