/* tx list, recover and resolve. */
#include <stdio.h>

#include "cli/output.h"

static void print_tx(void *context, const qbr_tx_info *tx)
{
    static const char *const states[] = {
        [QBR_TX_RUNNING] = "running",     [QBR_TX_WAITING] = "waiting",
        [QBR_TX_IN_DOUBT] = "in-doubt",   [QBR_TX_FOREIGN] = "foreign",
        [QBR_TX_COMMITTED] = "committed", [QBR_TX_ROLLED_BACK] = "rolled-back",
        [QBR_TX_DAMAGED] = "damaged",     [QBR_TX_ABANDONED] = "abandoned"};
    cli_context *cli = context;
    if (!cli_has_option(cli, OPT_JSON)) {
        printf("%s  %s  %s%s%s\n", tx->id, states[tx->state], tx->database ? tx->database : "store",
               *tx->reason ? "  " : "", tx->reason);
        return;
    }
    qb_record record = record_start(cli);
    record_add_text(&record, "id", tx->id);
    record_add_text(&record, "state", states[tx->state]);
    record_add_text(&record, "database", tx->database);
    record_add_text(&record, "reason", tx->reason);
    record_add_timestamp(&record, "job_started", tx->started_at);
    record_print(&record);
}

static qbr_status run_recovery(cli_context *cli, qbr_recovery_action action, qbr_error *error)
{
    const qbr_recovery_options options = {.size = sizeof options,
                                          .action = action,
                                          .id = cli->arguments[0],
                                          .force = cli_has_option(cli, OPT_FORCE),
                                          .database = cli_get_text(cli, OPT_DB),
                                          .visit = print_tx,
                                          .context = cli};
    return qbr_node_recover(cli->node, &options, error);
}

qbr_status cli_handle_tx_list(cli_context *cli, qbr_error *error)
{
    return run_recovery(cli, QBR_RECOVER_LIST, error);
}

qbr_status cli_handle_tx_recover(cli_context *cli, qbr_error *error)
{
    return run_recovery(cli, QBR_RECOVER, error);
}

qbr_status cli_handle_tx_resolve(cli_context *cli, qbr_error *error)
{
    if (cli_has_option(cli, OPT_COMMIT) == cli_has_option(cli, OPT_ROLLBACK))
        return qb_fail(error, QBR_USAGE, "tx resolve needs either --commit or --rollback");
    return run_recovery(
        cli, cli_has_option(cli, OPT_COMMIT) ? QBR_RECOVER_COMMIT : QBR_RECOVER_ROLLBACK, error);
}
