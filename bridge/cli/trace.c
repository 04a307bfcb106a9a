#include <stdio.h>

#include "cli/output.h"

static void print_record(void *context, const qbr_trace_record *trace)
{
    cli_context *cli = context;
    qb_record record = record_start(cli);
    const char *group = qbr_message_group(trace->message);
    if (!record.json && cli->exit_code == EXIT_DONE)
        putchar('\n');
    cli->exit_code = EXIT_DONE;
    record_add_text(&record, "queue", trace->queue);
    record_add_text(&record, "state", qbr_message_get_state_name(trace->state));
    record_add_timestamp(&record, "arrived_at", trace->arrived_at);
    record_add_timestamp(&record, "due_at", trace->due_at);
    record_add_timestamp(&record, "left_at", trace->left_at);
    record_add_text(&record, trace->state == QBR_STATE_RECEIVED ? "token" : "to",
                    trace->destination);
    record_add_text(&record, "transaction", trace->transaction);
    record_add_text(&record, "group", *group ? group : nullptr);
    record_add_number(&record, "attempts", qbr_message_attempts(trace->message));
    record_add_text(&record, "dead_origin", qbr_message_header(trace->message, "dead-origin"));
    record_add_text(&record, "dead_reason", qbr_message_header(trace->message, "dead-reason"));
    record_print(&record);
}

qbr_status cli_handle_trace(cli_context *cli, qbr_error *error)
{
    cli->exit_code = EXIT_NO_RESULTS;
    const qbr_status status =
        qbr_node_trace(cli->node, cli->arguments[0], print_record, cli, error);
    if (status == QBR_OK && cli->exit_code == EXIT_NO_RESULTS)
        output_warn("message %s is unknown: it is in no queue of this node, and in no history; a "
                    "queue records what has left it only for the time set by --retain",
                    cli->arguments[0]);
    return status;
}
