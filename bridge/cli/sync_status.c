/* sync --status. */
#include <inttypes.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "cli/output.h"

static const char *const STATE_NAMES[] = {[QBR_SYNC_STATE_UNKNOWN] = "unknown",
                                          [QBR_SYNC_STATE_COPYING] = "copying",
                                          [QBR_SYNC_STATE_LIVE] = "live",
                                          [QBR_SYNC_STATE_REMOVED] = "removed",
                                          [QBR_SYNC_STATE_BROKEN] = "broken"};

typedef struct status_printer {
    const cli_context *cli;
    size_t sync_count;
} status_printer;

static const char *get_capture_name(const qbr_sync_info *sync)
{
    return sync->capture == QBR_CAPTURE_WAL ? "wal" : "triggers";
}

static void print_json(const qbr_sync_info *sync)
{
    qb_record record = {.json = true};
    record_add_text(&record, "node", sync->node);
    record_add_flag(&record, "this_node", sync->is_this_node);
    record_add_text(&record, "queue", sync->queue);
    record_add_text(&record, "capture", get_capture_name(sync));
    record_add_optional_number(&record, "lag_ms", sync->lag_ms);
    record_add_optional_number(&record, "backlog", sync->backlog_count);
    record_add_flag(&record, "backlog_estimated", sync->is_estimate);
    record_add_optional_number(&record, "backlog_bytes", sync->backlog_bytes);
    record_add_optional_number(&record, "retained_wal_bytes", sync->retained_bytes);
    record_add_optional_number(&record, "safe_wal_bytes", sync->safe_bytes);
    record_add_text(&record, "slot", sync->slot);
    record_add_flag(&record, "slot_active", sync->is_slot_active);
    record_add_text(&record, "wal_status", sync->wal_status);
    json_begin_array(&record.text, "tables");
    for (size_t i = 0; i < sync->table_count; i++) {
        qb_record table = {.json = true};
        record_add_text(&table, "name", sync->tables[i]->name);
        record_add_text(&table, "state", STATE_NAMES[sync->tables[i]->state]);
        record_add_text(&table, "columns", sync->tables[i]->columns);
        record_add_text(&table, "where", sync->tables[i]->where);
        record_add_text(&table, "problem", sync->tables[i]->problem);
        record_add_text(&table, "hint", sync->tables[i]->hint);
        record_end(&table, &record.text);
    }
    json_end_array(&record.text);
    record_print(&record);
}

/* Adds the text of @p value to @p record, and clears @p value. */
static void flush_line(qb_record *record, const char *name, qb_buffer *value)
{
    record_add_text(record, name, qb_buffer_get_text(value));
    qb_buffer_clear(value);
}

static void add_quantity(qb_buffer *out, const char *prefix, int64_t number, const char *unit)
{
    if (number < 0)
        qb_buffer_add_text(out, "unknown");
    else
        qb_buffer_printf(out, "%s%" PRId64 " %s", prefix, number, unit);
}

static void add_slot_lines(qb_record *record, const qbr_sync_info *sync, qb_buffer *value)
{
    add_quantity(value, "", sync->backlog_bytes, "bytes");
    flush_line(record, "backlog", value);
    add_quantity(value, "", sync->retained_bytes, "bytes");
    if (sync->safe_bytes >= 0)
        add_quantity(value, "; the slot is safe for ", sync->safe_bytes, "more");
    flush_line(record, "retained WAL", value);
    if (sync->slot)
        qb_buffer_printf(value, "%s, %s, ", sync->slot,
                         sync->is_slot_active ? "active" : "inactive");
    qb_buffer_add_text(value, sync->wal_status ? sync->wal_status : "unknown");
    flush_line(record, "slot", value);
}

static void print_text(const qbr_sync_info *sync)
{
    qb_record record = {.json = false};
    qb_buffer value = {0};
    record_add_text(&record, "queue", sync->queue);
    qb_buffer_printf(&value, "%s (%s node)", sync->node, sync->is_this_node ? "this" : "another");
    flush_line(&record, "node", &value);
    record_add_text(&record, "capture", get_capture_name(sync));
    if (sync->lag_ms > 0)
        qb_buffer_printf(&value, "%s%.3f s", sync->capture == QBR_CAPTURE_WAL ? "at most " : "",
                         (double)sync->lag_ms / 1000);
    else
        add_quantity(&value, "", sync->lag_ms, "s");
    flush_line(&record, "lag", &value);
    if (sync->capture == QBR_CAPTURE_WAL) {
        add_slot_lines(&record, sync, &value);
    } else {
        add_quantity(&value, sync->is_estimate ? "about " : "", sync->backlog_count,
                     sync->backlog_count == 1 ? "change" : "changes");
        flush_line(&record, "backlog", &value);
    }
    for (size_t i = 0; i < sync->table_count; i++) {
        const qbr_sync_table *table = sync->tables[i];
        qb_buffer_printf(&value, "%s: %s", table->name, STATE_NAMES[table->state]);
        if (table->columns)
            qb_buffer_printf(&value, "; columns %s", table->columns);
        if (table->where)
            qb_buffer_printf(&value, "; where %s", table->where);
        flush_line(&record, "table", &value);
        if (table->problem) {
            record_add_text(&record, "problem", table->problem);
            record_add_text(&record, "hint", table->hint);
        }
    }
    qb_buffer_free(&value);
    record_print(&record);
}

static void print_sync(void *context, const qbr_sync_info *sync)
{
    status_printer *printer = context;
    if (cli_has_option(printer->cli, OPT_JSON)) {
        print_json(sync);
    } else {
        if (printer->sync_count > 0)
            putchar('\n');
        print_text(sync);
    }
    printer->sync_count++;
}

static qbr_status check_options(const cli_context *cli, qbr_error *error)
{
    if (cli->is_supervised)
        return qb_fail(
            error, QBR_USAGE,
            "key \"status\" applies only to a one-time command, not to a supervised job");
    for (const cli_option_spec *spec = cli->command->options; spec->option != OPT_END; spec++)
        if (spec->option != OPT_STATUS && spec->option != OPT_DB && spec->option != OPT_TO &&
            spec->option != OPT_TABLE &&
            cli_check_exclusive(cli, OPT_STATUS, spec->option, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status cli_handle_sync_status(cli_context *cli, qbr_error *error)
{
    status_printer printer = {.cli = cli};
    const qbr_sync_list_options options = {.size = sizeof options,
                                           .database = cli_get_text(cli, OPT_DB),
                                           .to = cli_get_text(cli, OPT_TO),
                                           .tables = cli_get_list(cli, OPT_TABLE),
                                           .visit = print_sync,
                                           .context = &printer};
    if (check_options(cli, error) != QBR_OK)
        return error->status;
    if (cli_open_optional_node(cli, error) != QBR_OK)
        return error->status;
    if (qbr_sync_list(cli->node, &options, error) != QBR_OK)
        return error->status;
    if (printer.sync_count == 0) {
        output_log(LOG_INFO, nullptr, "no sync was found");
        cli->exit_code = EXIT_NO_RESULTS;
    }
    return QBR_OK;
}
