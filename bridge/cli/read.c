/* receive and peek. */
#include "cli/output.h"

static qbr_status on_message(void *context, const qbr_message *message, qbr_error *error)
{
    return output_print_message(context, message, error);
}

/* The messages are about to be removed from the queue, so the output becomes their only copy. */
static qbr_status on_flush(void *context, qbr_error *error)
{
    (void)context;
    return output_flush(true, error);
}

qbr_status cli_handle_receive(cli_context *cli, qbr_error *error)
{
    const bool follow = cli_has_option(cli, OPT_FOLLOW);
    const qbr_selector selector = cli_get_selector(cli);
    qbr_move_options options = {.job = QBR_DELIVER,
                                .from = cli->arguments[0],
                                .selector = &selector,
                                .limit = follow || cli_has_option(cli, OPT_ALL) ? 0 : 1,
                                .wait_ms =
                                    follow ? QBR_WAIT_FOREVER : cli_get_number(cli, OPT_WAIT),
                                .context = cli,
                                .on_message = on_message,
                                .on_flush = on_flush};
    qbr_progress progress;
    if (cli_check_exclusive(cli, OPT_ALL, OPT_LIMIT, error) != QBR_OK ||
        cli_check_exclusive(cli, OPT_ALL, OPT_FOLLOW, error) != QBR_OK ||
        cli_check_exclusive(cli, OPT_WAIT, OPT_FOLLOW, error) != QBR_OK)
        return error->status;
    const qbr_status status = cli_run_move(cli, &options, &progress, error);
    if (status == QBR_OK && progress.moved == 0 && !follow)
        cli->exit_code = EXIT_NO_RESULTS;
    return status;
}

qbr_status cli_handle_peek(cli_context *cli, qbr_error *error)
{
    const qbr_selector selector = cli_get_selector(cli);
    const qbr_message *message = nullptr;
    qbr_cursor *cursor = nullptr;
    int64_t remaining_count = cli_get_number_or(cli, OPT_LIMIT, INT64_MAX);
    qbr_status status = qbr_cursor_open(&cursor, cli->queue, &selector, error);
    while (status == QBR_OK && remaining_count-- > 0)
        if ((status = qbr_cursor_next(&message, cursor, error)) == QBR_OK)
            status = output_print_message(cli, message, error);
    qbr_cursor_close(cursor);
    return status == QBR_TIMEOUT ? QBR_OK : status;
}
