/* node init, show, adopt, check, backup, quarantine and salvage. */
#include "cli/output.h"

static void print_node(void *context, const qbr_node_info *node)
{
    qb_record record = record_start(context);
    record_add_text(&record, "directory", node->directory);
    record_add_text(&record, "id", node->id);
    record_add_text(&record, "name", node->name);
    record_add_text(&record, "shared_directory", node->shared_directory);
    record_add_number(&record, "format", node->format);
    record_add_timestamp(&record, "created", node->created_at);
    record_add_number(&record, "bytes", node->file_bytes);
    record_add_number(&record, "available_bytes", node->available_bytes);
    record_add_number(&record, "quarantined", node->quarantined);
    record_add_text(&record, "needs_adoption", node->needs_adoption);
    record_print(&record);
}

qbr_status cli_handle_node_show(cli_context *cli, qbr_error *error)
{
    return qbr_node_describe(cli->node, print_node, cli, error);
}

qbr_status cli_handle_node_init(cli_context *cli, qbr_error *error)
{
    qbr_status status = cli_open_node(cli, QBR_NODE_CREATE, error);
    if (status == QBR_OK && (cli_has_option(cli, OPT_NAME) || cli_has_option(cli, OPT_DIRECTORY)))
        status = qbr_node_join(cli->node, cli_get_text(cli, OPT_NAME),
                               cli_get_text(cli, OPT_DIRECTORY), error);
    return status == QBR_OK ? cli_handle_node_show(cli, error) : status;
}

qbr_status cli_handle_node_adopt(cli_context *cli, qbr_error *error)
{
    const qbr_status status = qbr_node_adopt(cli->node, cli_has_option(cli, OPT_NEW_ID), error);
    return status == QBR_OK ? cli_handle_node_show(cli, error) : status;
}

qbr_status cli_handle_node_check(cli_context *cli, qbr_error *error)
{
    int64_t message_count = 0;
    if (qbr_node_check(cli->node, &message_count, error) != QBR_OK)
        return error->status;
    qb_record record = record_start(cli);
    record_add_text(&record, "store", "sound");
    record_add_number(&record, "messages", message_count);
    record_print(&record);
    return QBR_OK;
}

qbr_status cli_handle_node_backup(cli_context *cli, qbr_error *error)
{
    if (qbr_node_back_up(cli->node, cli->arguments[0], error) != QBR_OK)
        return error->status;
    qb_record record = record_start(cli);
    record_add_text(&record, "backup", cli->arguments[0]);
    record_print(&record);
    return QBR_OK;
}

static qbr_status on_quarantined_message(void *context, const qbr_message *message,
                                         qbr_error *error)
{
    return output_print_message(context, message, error);
}

qbr_status cli_handle_node_quarantine(cli_context *cli, qbr_error *error)
{
    int64_t purged_count = 0;
    if (!cli_has_option(cli, OPT_PURGE))
        return qbr_node_list_quarantine(cli->node, on_quarantined_message, cli, error);
    if (qbr_node_purge_quarantine(cli->node, &purged_count, error) != QBR_OK)
        return error->status;
    qb_record record = record_start(cli);
    record_add_number(&record, "purged", purged_count);
    record_print(&record);
    return QBR_OK;
}

qbr_status cli_handle_node_salvage(cli_context *cli, qbr_error *error)
{
    qbr_salvage_report report;
    if (qbr_node_salvage(cli_get_text(cli, OPT_NODE), cli->arguments[0], &report, error) != QBR_OK)
        return error->status;
    qb_record record = record_start(cli);
    record_add_text(&record, "salvage", cli->arguments[0]);
    record_add_number(&record, "queued", report.queued);
    record_add_number(&record, "dead_lettered", report.dead_lettered);
    record_add_number(&record, "quarantined", report.quarantined);
    record_add_number(&record, "missing", report.missing);
    record_add_flag(&record, "lost_commits", report.has_lost_commits);
    record_print(&record);
    if (report.dead_lettered + report.quarantined + report.missing > 0 || report.has_lost_commits)
        cli->exit_code = EXIT_SOME_REJECTED;
    return QBR_OK;
}
