/* topic create, subscribe, unsubscribe, list and delete. */
#include <stdio.h>

#include "base/json_writer.h"
#include "cli/output.h"

qbr_status cli_handle_topic_create(cli_context *cli, qbr_error *error)
{
    if (qbr_queue_check_name(cli->arguments[0], error) != QBR_OK ||
        cli_open_node(cli, QBR_NODE_CREATE, error) != QBR_OK)
        return error->status;
    return qbr_topic_create(cli->node, cli->arguments[0], error);
}

qbr_status cli_handle_topic_delete(cli_context *cli, qbr_error *error)
{
    return qbr_topic_delete(cli->node, cli->arguments[0], error);
}

qbr_status cli_handle_topic_subscribe(cli_context *cli, qbr_error *error)
{
    const qbr_selector selector = cli_get_selector(cli);
    if (qbr_queue_open(&cli->queue, cli->node, cli_get_text(cli, OPT_TO), error) != QBR_OK ||
        cli_check_retention(cli, error) != QBR_OK)
        return error->status;
    return qbr_topic_subscribe(cli->node, cli->arguments[0], cli_get_text(cli, OPT_TO), &selector,
                               error);
}

qbr_status cli_handle_topic_unsubscribe(cli_context *cli, qbr_error *error)
{
    return qbr_topic_unsubscribe(cli->node, cli->arguments[0], cli_get_text(cli, OPT_TO), error);
}

static void print_json(void *cli, const qbr_subscription *subscription)
{
    qb_record record = record_start(cli);
    record_add_text(&record, "topic", subscription->topic);
    record_add_text(&record, "queue", subscription->queue);
    record_add_text(&record, "subject", subscription->subject);
    json_begin_array(&record.text, "match");
    for (const char *const *field = subscription->fields; *field; field++)
        json_write_text(&record.text, nullptr, *field);
    json_end_array(&record.text);
    record_print(&record);
}

static void print_condition(const char *option, const char *pattern)
{
    qbr_error line; /* qb_error_set() sanitizes the pattern for a terminal. */
    qb_error_set(&line, QBR_CAUSE_OTHER, " --%s '%s'", option, pattern);
    fputs(line.message, stdout);
}

static void print_row([[maybe_unused]] void *context, const qbr_subscription *subscription)
{
    const bool has_selector = subscription->subject || subscription->fields[0];
    printf("%-24s %-*s", subscription->topic, has_selector ? 24 : 0,
           subscription->queue ? subscription->queue : "-");
    if (subscription->subject)
        print_condition("subject", subscription->subject);
    for (const char *const *field = subscription->fields; *field; field++)
        print_condition("match", *field);
    putchar('\n');
}

qbr_status cli_handle_topic_list(cli_context *cli, qbr_error *error)
{
    if (cli_has_option(cli, OPT_JSON))
        return qbr_topic_list(cli->node, print_json, cli, error);
    printf("%-24s %-24s %s\n", "TOPIC", "SUBSCRIBER", "SELECTOR");
    return qbr_topic_list(cli->node, print_row, nullptr, error);
}
