/* Reports the keys and the sequences that differ once the changes in transit have arrived. */
#include "verify/run.h"

#include "base/wait.h"
#include "sql/verify/recheck.h"
#include "sql/verify/sequences.h"
#include "verify/row_report.h"

enum {
    SEQUENCE_POLL_INTERVAL_MS = 20
};

static void report_sequence(verify_table *table, const verify_sequence_result *result)
{
    if (result->state == VERIFY_SEQUENCE_BEHIND)
        verify_report_finding(table, QBR_DIFFERENCE_SEQUENCE, result->finding.message,
                              result->finding.hint);
    else if (result->state != VERIFY_SEQUENCE_READY)
        verify_warn_about_table(table, result->finding.message);
}

qbr_status verify_conclude_table(verify_table *table, qbr_error *error)
{
    for (size_t i = 0; i < table->pair.column_count; i++) {
        verify_sequence_result result;
        if (verify_check_sequence(&table->pair, i, table->source_sequences[i], &result, error) !=
            QBR_OK)
            return error->status;
        report_sequence(table, &result);
    }
    verify_finish_table(table);
    return QBR_OK;
}

static size_t count_monitors(const verify_table *table)
{
    if (table->run->options.wait_ms < 0)
        return 0;
    return qb_max(table->selection.entries.count, table->run->has_hidden_sync ? 1 : 0);
}

static delivery_monitor *get_monitor(const verify_table *table, size_t index)
{
    const qb_index_vector *entries = &table->selection.entries;
    return &table->run->monitors[entries->count > 0 ? entries->items[index]
                                                    : table->run->inventory.entries.count];
}

static qbr_status get_delivery_time(void *context, bool has_progress, int64_t *out,
                                    qbr_error *error)
{
    verify_table *table = context;
    *out = INT64_MAX;
    for (size_t i = 0; i < count_monitors(table); i++) {
        delivery_monitor *monitor = get_monitor(table, i);
        if (delivery_poll(monitor, &table->run->delivery, has_progress, error) != QBR_OK)
            return error->status;
        if (!monitor->is_stalled && monitor->delivered_until < *out)
            *out = monitor->delivered_until;
    }
    return verify_report_progress(table->run, 0, error);
}

static qbr_status report_key(void *context, verify_lookup *lookup, verify_candidate *candidate,
                             bool is_confirmed, qbr_error *error)
{
    verify_table *table = context;
    const qbr_verify_options *options = &table->run->options;
    qbr_difference difference = {.kind = verify_classify_key(candidate, is_confirmed)};
    table->difference_counts[difference.kind]++;
    for (size_t i = 0; i < count_monitors(table); i++) {
        delivery_monitor *monitor = get_monitor(table, i);
        qbr_error doubt;
        if (!monitor->has_warned && delivery_describe_doubt(monitor, &doubt)) {
            monitor->has_warned = true;
            verify_warn(table->run, &doubt);
        }
    }
    if (!options->on_difference || table->reported_row_count++ >= options->limit)
        return QBR_OK;
    if (verify_describe_key(lookup, candidate, &difference, error) != QBR_OK)
        return error->status;
    verify_report_difference(table, &difference);
    return QBR_OK;
}

qbr_status verify_recheck_table(verify_table *table, qbr_error *error)
{
    const verify_recheck_options options = {
        .differences = &table->run->differences,
        .start_offset = table->start_offset,
        .end_offset = table->end_offset,
        .scanned_at = table->scanned_at,
        .timeout_ms = table->run->delivery.timeout_ms,
        .get_delivery_time = count_monitors(table) > 0 ? get_delivery_time : nullptr,
        .report = report_key,
        .context = table};
    const qbr_status status = verify_recheck_pair(&table->pair, &options, error);
    return status == QBR_OK ? verify_conclude_table(table, error) : status;
}

/* Waits while the sequence's value may be in transit, with the changes of any table of the run. */
static qbr_status wait_for_sequence(verify_run *run, const sync_sequence *sequence,
                                    verify_sequence_result *out, qbr_error *error)
{
    verify_table *synced_table = run->tables;
    while (synced_table < run->tables + run->table_count - 1 && count_monitors(synced_table) == 0)
        synced_table++;
    for (int64_t delivered_until = 0;; qb_sleep(SEQUENCE_POLL_INTERVAL_MS, nullptr)) {
        if (verify_check_unowned_sequence(run->databases, sequence, out, error) != QBR_OK)
            return error->status;
        if (out->state != VERIFY_SEQUENCE_BEHIND || delivered_until >= run->sequences_read_at)
            return QBR_OK;
        if (get_delivery_time(synced_table, false, &delivered_until, error) != QBR_OK)
            return error->status;
    }
}

qbr_status verify_check_unowned_sequences(verify_run *run, bool *are_ready, qbr_error *error)
{
    *are_ready = true;
    for (size_t i = 0; i < run->sequences.sequences.count; i++) {
        const sync_sequence *sequence = &run->sequences.sequences.items[i];
        verify_sequence_result result;
        if (wait_for_sequence(run, sequence, &result, error) != QBR_OK)
            return error->status;
        verify_table reporter = {.run = run, .result.table = sequence->name.data};
        report_sequence(&reporter, &result);
        *are_ready &= result.state != VERIFY_SEQUENCE_BEHIND;
    }
    return QBR_OK;
}
