/* queue create, set, list, show, purge, delete and locate. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/output.h"

typedef struct queue_printer {
    bool prints_json;
    bool is_out_of_memory;
} queue_printer;

static void print_queue(void *context, const qbr_queue_info *queue)
{
    queue_printer *printer = context;
    char *text =
        printer->prints_json ? qbr_queue_info_to_json(queue) : qbr_queue_info_to_text(queue);
    if (text)
        printf("%s%s", text, printer->prints_json ? "\n" : "");
    else
        printer->is_out_of_memory = true;
    free(text);
}

static void print_row(void *context, const qbr_queue_info *queue)
{
    (void)context;
    printf("%-24s %-13s %12" PRId64 " %14" PRId64 "\n", queue->name,
           queue->destination ? "outgoing" : qbr_queue_get_kind_name(queue->kind), queue->depth,
           queue->bytes);
    if (queue->trouble)
        printf("  last error: %s\n", queue->trouble);
}

qbr_status cli_check_retention(const cli_context *cli, qbr_error *error)
{
    if (cli_has_option(cli, OPT_ALLOW_LOSS))
        return QBR_OK;
    const qbr_status status = qbr_queue_check_retention(cli->queue, error);
    return status == QBR_FAILED && error->cause == QBR_CAUSE_MISFIT ? status : QBR_OK;
}

qbr_status cli_handle_queue_create(cli_context *cli, qbr_error *error)
{
    qbr_queue_options options = QBR_QUEUE_OPTIONS_INIT;
    options.kind = cli_has_option(cli, OPT_EXPRESS)             ? QBR_QUEUE_EXPRESS
                   : cli_has_option(cli, OPT_NON_TRANSACTIONAL) ? QBR_QUEUE_PLAIN
                                                                : QBR_QUEUE_TRANSACTIONAL;
    options.partition_count = cli_get_number(cli, OPT_PARTITIONS);
    options.max_bytes = cli_get_number(cli, OPT_MAX_BYTES);
    options.max_message_bytes = cli_get_number(cli, OPT_MAX_MESSAGE_BYTES);
    options.retain_ms = cli_get_number(cli, OPT_RETAIN);
    if (qbr_queue_check_name(cli->arguments[0], error) != QBR_OK ||
        cli_open_node(cli, QBR_NODE_CREATE, error) != QBR_OK ||
        (cli_has_option(cli, OPT_PUBLIC) &&
         qbr_queue_check_publish(cli->node, cli->arguments[0], error) != QBR_OK) ||
        qbr_queue_create(cli->node, cli->arguments[0], &options, error) != QBR_OK ||
        qbr_queue_open(&cli->queue, cli->node, cli->arguments[0], error) != QBR_OK ||
        (cli_has_option(cli, OPT_PUBLIC) && qbr_queue_publish(cli->queue, error) != QBR_OK))
        return error->status;
    return cli_has_option(cli, OPT_JSON) || cli_has_option(cli, OPT_PUBLIC)
               ? cli_handle_queue_show(cli, error)
               : QBR_OK;
}

qbr_status cli_handle_queue_set(cli_context *cli, qbr_error *error)
{
    const qbr_queue_settings settings = {sizeof settings, cli_get_number_or(cli, OPT_MAX_BYTES, -1),
                                         cli_get_number_or(cli, OPT_MAX_MESSAGE_BYTES, -1),
                                         cli_get_number_or(cli, OPT_RETAIN, -1)};
    if (settings.max_bytes < 0 && settings.max_message_bytes < 0 && settings.retain_ms < 0)
        return qb_fail(error, QBR_USAGE,
                       "queue set needs --max-bytes, --max-message-bytes or --retain");
    if (qbr_queue_set(cli->queue, &settings, error) != QBR_OK)
        return error->status;
    return cli_has_option(cli, OPT_JSON) ? cli_handle_queue_show(cli, error) : QBR_OK;
}

qbr_status cli_handle_queue_list(cli_context *cli, qbr_error *error)
{
    if (cli_has_option(cli, OPT_JSON)) {
        queue_printer printer = {.prints_json = true};
        const qbr_status status = qbr_queue_list(cli->node, print_queue, &printer, error);
        return printer.is_out_of_memory ? qb_fail_memory(error) : status;
    }
    printf("%-24s %-13s %12s %14s\n", "NAME", "KIND", "DEPTH", "BYTES");
    return qbr_queue_list(cli->node, print_row, nullptr, error);
}

qbr_status cli_handle_queue_show(cli_context *cli, qbr_error *error)
{
    queue_printer printer = {.prints_json = cli_has_option(cli, OPT_JSON)};
    const qbr_status status = qbr_queue_describe(cli->queue, print_queue, &printer, error);
    return printer.is_out_of_memory ? qb_fail_memory(error) : status;
}

static void print_purged(const cli_context *cli, int64_t purged)
{
    qb_record record = record_start(cli);
    record_add_number(&record, "purged", purged);
    record_print(&record);
}

qbr_status cli_handle_queue_purge(cli_context *cli, qbr_error *error)
{
    int64_t purged = 0;
    const qbr_status status = qbr_queue_purge(cli->queue, &purged, error);
    if (status == QBR_OK)
        print_purged(cli, purged);
    return status;
}

qbr_status cli_handle_queue_delete(cli_context *cli, qbr_error *error)
{
    int64_t purged = 0;
    if (cli_has_option(cli, OPT_FORCE) && (qbr_queue_check_delete(cli->queue, error) != QBR_OK ||
                                           qbr_queue_purge(cli->queue, &purged, error) != QBR_OK))
        return error->status;
    const qbr_status status = qbr_queue_delete(cli->queue, error);
    if (purged > 0 || (status == QBR_OK && cli_has_option(cli, OPT_JSON)))
        print_purged(cli, purged);
    return status;
}

static void print_directory_entry(void *context, const qbr_listing *entry)
{
    cli_context *cli = context;
    qb_record record = record_start(cli);
    qbr_error line; /* qb_error_set() sanitizes the directory's text for a terminal. */
    cli->exit_code = EXIT_DONE;
    if (!record.json) {
        qb_error_set(&line, QBR_CAUSE_OTHER, "%s  %s/%s", entry->address, entry->node_name,
                     entry->queue);
        puts(line.message);
        return;
    }
    record_add_text(&record, "address", entry->address);
    record_add_text(&record, "id", strchr(entry->address, '=') + 1);
    record_add_text(&record, "queue", entry->queue);
    record_add_text(&record, "node", entry->node_name);
    record_add_text(&record, "node_id", entry->node_id);
    record_print(&record);
}

qbr_status cli_handle_queue_locate(cli_context *cli, qbr_error *error)
{
    cli->exit_code = EXIT_NO_RESULTS;
    return qbr_queue_locate(cli->node, cli->arguments[0], print_directory_entry, cli, error);
}
