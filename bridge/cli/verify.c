/* verify. */
#include <inttypes.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "base/wait.h"
#include "cli/output.h"

static const char *const KIND_NAMES[QBR_DIFFERENCE_KIND_COUNT] = {
    [QBR_DIFFERENCE_SCHEMA] = "schema",   [QBR_DIFFERENCE_SEQUENCE] = "sequence",
    [QBR_DIFFERENCE_MISSING] = "missing", [QBR_DIFFERENCE_EXTRA] = "extra",
    [QBR_DIFFERENCE_CHANGED] = "changed", [QBR_DIFFERENCE_UNCONFIRMED] = "unconfirmed"};

typedef struct verify_printer {
    bool is_json;
    int64_t started_at;
    uint64_t table_count;
    uint64_t equal_count;
    uint64_t failure_count;
    uint64_t row_count;
} verify_printer;

static void add_json_value(qb_buffer *out, const char *name, const char *json)
{
    json_begin_value(out, name);
    qb_buffer_add_text(out, json ? json : "null");
}

static void print_difference_json(const qbr_difference *difference)
{
    qb_record record = {.json = true};
    record_add_text(&record, "type", "difference");
    record_add_text(&record, "table", difference->table);
    record_add_text(&record, "kind", KIND_NAMES[difference->kind]);
    add_json_value(&record.text, "key", difference->key);
    json_begin_array(&record.text, "columns");
    for (size_t i = 0; i < difference->column_count; i++) {
        const qbr_column_difference *column = difference->columns[i];
        json_begin_object(&record.text, nullptr);
        json_write_text(&record.text, "name", column->name);
        add_json_value(&record.text, "source", column->source_value);
        add_json_value(&record.text, "replica", column->replica_value);
        json_write_text(&record.text, "reason", column->reason);
        json_end_object(&record.text);
    }
    json_end_array(&record.text);
    record_add_text(&record, "message", difference->message);
    record_add_text(&record, "hint", difference->hint);
    record_print(&record);
}

static void print_difference(void *context, const qbr_difference *difference)
{
    const verify_printer *printer = context;
    output_clear_progress();
    if (printer->is_json) {
        print_difference_json(difference);
        return;
    }
    printf("%s: %s", difference->table, KIND_NAMES[difference->kind]);
    if (difference->key)
        printf(" row %s", difference->key);
    if (difference->message)
        printf(": %s", difference->message);
    putchar('\n');
    for (size_t i = 0; i < difference->column_count; i++) {
        const qbr_column_difference *column = difference->columns[i];
        printf("  %s: source %s, replica %s\n", column->name, column->source_value,
               column->replica_value);
        if (column->reason)
            printf("    %s\n", column->reason);
    }
    if (difference->hint)
        printf("  hint: %s\n", difference->hint);
}

static void print_table_json(const qbr_verified_table *table)
{
    qb_record record = {.json = true};
    record_add_text(&record, "type", "table");
    record_add_text(&record, "table", table->table);
    record_add_text(&record, "replica_table", table->replica_table);
    record_add_flag(&record, "equal", table->is_equal);
    record_add_number(&record, "source_rows", (int64_t)table->source_row_count);
    record_add_number(&record, "replica_rows", (int64_t)table->replica_row_count);
    for (size_t i = 0; i < QBR_DIFFERENCE_KIND_COUNT; i++)
        record_add_number(&record, KIND_NAMES[i], (int64_t)table->difference_counts[i]);
    record_add_text(&record, "columns", table->columns);
    record_add_text(&record, "where", table->where);
    record_add_text(&record, "error", table->error ? table->error->message : nullptr);
    record_print(&record);
}

static void print_table(void *context, const qbr_verified_table *table)
{
    verify_printer *printer = context;
    printer->table_count++;
    printer->equal_count += table->is_equal ? 1 : 0;
    printer->failure_count += table->error ? 1 : 0;
    printer->row_count += table->source_row_count;
    output_clear_progress();
    if (printer->is_json) {
        print_table_json(table);
        return;
    }
    if (table->error) {
        printf("%s\n", table->error->message);
        return;
    }
    printf("%s: %s, %" PRIu64 " row%s", table->table, table->is_equal ? "equal" : "differs",
           table->source_row_count, table->source_row_count == 1 ? "" : "s");
    for (size_t i = 0; i < QBR_DIFFERENCE_KIND_COUNT; i++)
        if (table->difference_counts[i] > 0)
            printf(", %" PRIu64 " %s%s", table->difference_counts[i],
                   i < QBR_DIFFERENCE_MISSING ? "in " : "", KIND_NAMES[i]);
    if (table->columns)
        printf("; only columns %s", table->columns);
    if (table->where)
        printf("; only where %s", table->where);
    putchar('\n');
}

static void print_summary(const verify_printer *printer, bool is_equal)
{
    const uint64_t differing_count =
        printer->table_count - printer->equal_count - printer->failure_count;
    if (printer->is_json) {
        qb_record record = {.json = true};
        record_add_text(&record, "type", "summary");
        record_add_flag(&record, "equal", is_equal);
        record_add_number(&record, "tables", (int64_t)printer->table_count);
        record_add_number(&record, "differing_tables", (int64_t)differing_count);
        record_add_number(&record, "source_rows", (int64_t)printer->row_count);
        record_add_number(&record, "elapsed_ms", qb_monotonic_ms() - printer->started_at);
        record_print(&record);
    } else if (printer->table_count > 1 && differing_count > 0) {
        printf("%" PRIu64 " of %" PRIu64 " tables differ%s\n", differing_count,
               printer->table_count, differing_count == 1 ? "s" : "");
    } else if (printer->table_count > 1 && is_equal) {
        printf("all %" PRIu64 " tables are equal\n", printer->table_count);
    }
}

static void print_warning(void *context, const char *message)
{
    (void)context;
    output_warn("%s", message);
}

static bool draw_progress(void *context, uint64_t row_count, int64_t total_count)
{
    const verify_printer *printer = context;
    output_draw_progress(row_count, total_count, printer->started_at);
    return true;
}

qbr_status cli_handle_verify(cli_context *cli, qbr_error *error)
{
    verify_printer printer = {.is_json = cli_has_option(cli, OPT_JSON),
                              .started_at = qb_monotonic_ms()};
    qbr_verify_options options = {.size = sizeof options,
                                  .database = cli_get_text(cli, OPT_DB),
                                  .replica = cli_get_text(cli, OPT_REPLICA),
                                  .tables = cli_get_list(cli, OPT_TABLE),
                                  .schema = cli_get_text(cli, OPT_SCHEMA),
                                  .table_map = cli_get_list(cli, OPT_MAP_TABLE),
                                  .column_map = cli_get_list(cli, OPT_MAP),
                                  .round = cli_has_option(cli, OPT_ROUND),
                                  .allow_loss = cli_has_option(cli, OPT_ALLOW_LOSS),
                                  .columns = cli_get_text(cli, OPT_COLUMNS),
                                  .where = cli_get_text(cli, OPT_WHERE),
                                  .to = cli_get_text(cli, OPT_TO),
                                  .wait_ms = cli_get_number(cli, OPT_WAIT),
                                  .limit = (uint64_t)cli_get_number(cli, OPT_LIMIT),
                                  .on_difference = print_difference,
                                  .on_table = print_table,
                                  .on_warning = print_warning,
                                  .on_progress = output_has_terminal() ? draw_progress : nullptr,
                                  .context = &printer};
    if (cli_has_option(cli, OPT_WAIT) && options.wait_ms == 0)
        options.wait_ms = -1;
    bool is_equal = false;
    if (cli_open_optional_node(cli, error) != QBR_OK)
        return error->status;
    const qbr_status status = qbr_verify(&is_equal, cli->node, &options, error);
    output_clear_progress();
    if (status == QBR_OK)
        print_summary(&printer, is_equal);
    if (!is_equal)
        cli->exit_code = EXIT_FAILED;
    return status;
}
