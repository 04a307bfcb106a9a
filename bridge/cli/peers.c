/* peer add, list and remove, and token create, list and revoke. */
#include "cli/output.h"

#include <stdio.h>

/* Indexed by the bit number of the QBR_MAY_* flag. */
static const char *const RIGHT_NAMES[] = {"peek", "send", "receive", "admin", "monitor"};

qbr_status cli_handle_peer_add(cli_context *cli, qbr_error *error)
{
    const qbr_peer peer = {sizeof peer, cli->arguments[0], cli->arguments[1],
                           cli_get_text(cli, OPT_TOKEN_FILE), cli_get_text(cli, OPT_CA_FILE)};
    return qbr_peer_add(cli->node, &peer, error);
}

static void print_peer(void *context, const qbr_peer *peer)
{
    qb_record record = record_start(context);
    if (!record.json) {
        printf("%-24s %s\n", peer->name, peer->url);
        return;
    }
    record_add_text(&record, "name", peer->name);
    record_add_text(&record, "url", peer->url);
    record_add_text(&record, "token_file", peer->token_file);
    record_add_text(&record, "ca_file", peer->ca_file);
    record_print(&record);
}

qbr_status cli_handle_peer_list(cli_context *cli, qbr_error *error)
{
    return qbr_peer_list(cli->node, print_peer, cli, error);
}

qbr_status cli_handle_peer_remove(cli_context *cli, qbr_error *error)
{
    return qbr_peer_remove(cli->node, cli->arguments[0], error);
}

static const char *join_with_commas(qb_buffer *out, const char *const *list)
{
    for (; list && *list; list++)
        qb_buffer_printf(out, "%s%s", out->size > 0 ? "," : "", *list);
    return out->size > 0 || out->failed ? qb_buffer_get_text(out) : nullptr;
}

static qbr_status parse_rights(const char *text, unsigned *out, qbr_error *error)
{
    for (qb_span remaining = qb_span_from_text(text); remaining.data;) {
        const qb_span word = qb_span_trim(qb_span_split(&remaining, ','));
        size_t bit = 0;
        while (bit < QB_COUNT(RIGHT_NAMES) &&
               !qb_span_equal_fold(word, qb_span_from_text(RIGHT_NAMES[bit])))
            bit++;
        if (bit == QB_COUNT(RIGHT_NAMES))
            return qb_fail(error, QBR_USAGE,
                           "--allow takes peek, send, receive, monitor and admin, not \"%.*s\"",
                           QB_SPAN_ARGS(word));
        *out |= 1U << bit;
    }
    return QBR_OK;
}

static void print_token(const cli_context *cli, const char *token)
{
    qb_record record = record_start(cli);
    if (!record.json) {
        puts(token);
        return;
    }
    record_add_text(&record, "name", cli->arguments[0]);
    record_add_text(&record, "token", token);
    record_print(&record);
}

qbr_status cli_handle_token_create(cli_context *cli, qbr_error *error)
{
    char token[QBR_TOKEN_SIZE];
    qb_buffer right_names = {0};
    qb_buffer queues = {0};
    unsigned rights = 0;
    qbr_status status =
        parse_rights(join_with_commas(&right_names, cli_get_list(cli, OPT_ALLOW)), &rights, error);
    const char *patterns = join_with_commas(&queues, cli_get_list(cli, OPT_QUEUE));
    if (status == QBR_OK)
        status = queues.failed ? qb_fail_memory(error)
                               : qbr_token_create(token, cli->node, cli->arguments[0], rights,
                                                  patterns, error);
    if (status == QBR_OK)
        print_token(cli, token);
    qb_buffer_free(&right_names);
    qb_buffer_free(&queues);
    return status;
}

static void print_token_info(void *context, const qbr_token_info *token)
{
    qb_record record = record_start(context);
    qb_buffer rights = {0};
    for (size_t bit = 0; bit < QB_COUNT(RIGHT_NAMES); bit++)
        if (token->rights & 1U << bit)
            join_with_commas(&rights, (const char *[]){RIGHT_NAMES[bit], nullptr});
    if (record.json) {
        record_add_text(&record, "name", token->name);
        record_add_text(&record, "allow", qb_buffer_get_text(&rights));
        record_add_text(&record, "queues", token->queues);
        record_add_timestamp(&record, "created", token->created_at);
        record_print(&record);
    } else {
        printf("%-24s %-24s %s\n", token->name, qb_buffer_get_text(&rights), token->queues);
    }
    qb_buffer_free(&rights);
}

qbr_status cli_handle_token_list(cli_context *cli, qbr_error *error)
{
    return qbr_token_list(cli->node, print_token_info, cli, error);
}

qbr_status cli_handle_token_revoke(cli_context *cli, qbr_error *error)
{
    return qbr_token_revoke(cli->node, cli->arguments[0], error);
}
