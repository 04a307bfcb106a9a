/* Passes results to the callbacks of the options. */
#include "verify/run.h"

void verify_report_difference(verify_table *table, qbr_difference *difference)
{
    const qbr_verify_options *options = &table->run->options;
    difference->table = table->result.table;
    if (difference->hint && !difference->hint[0])
        difference->hint = nullptr;
    if (options->on_difference)
        options->on_difference(options->context, difference);
}

void verify_report_finding(verify_table *table, qbr_difference_kind kind, const char *message,
                           const char *hint)
{
    table->difference_counts[kind]++;
    verify_report_difference(table,
                             &(qbr_difference){.kind = kind, .message = message, .hint = hint});
}

void verify_warn_about_table(const verify_table *table, const char *message)
{
    qbr_error warning;
    qb_error_set(&warning, QBR_CAUSE_OTHER, "%s: %s", table->result.table, message);
    verify_warn(table->run, &warning);
}

void verify_finish_table(verify_table *table)
{
    const qbr_verify_options *options = &table->run->options;
    qbr_verified_table *result = &table->result;
    result->difference_counts = table->difference_counts;
    result->is_equal = !result->error;
    for (size_t i = 0; i < QBR_DIFFERENCE_KIND_COUNT; i++)
        result->is_equal &= table->difference_counts[i] == 0;
    table->is_finished = true;
    if (options->on_table)
        options->on_table(options->context, result);
}

qbr_status verify_report_progress(void *context, uint64_t row_count, qbr_error *error)
{
    verify_run *run = context;
    run->row_count += row_count;
    if (run->options.on_progress)
        run->is_cancelled |=
            !run->options.on_progress(run->options.context, run->row_count, run->total_row_count);
    return run->is_cancelled ? qb_fail(error, QBR_FAILED, "on_progress cancelled the comparison")
                             : QBR_OK;
}
