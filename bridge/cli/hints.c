/* Command-line hints for errors to which the library added no hint. */
#include "cli/cli.h"

static const char *get_database_hint(const cli_context *cli, const qbr_error *error)
{
    if (error->cause == QBR_CAUSE_NOT_FOUND && cli_has_option(cli, OPT_TABLE))
        return "check the spelling of the queue and the table, and that --db names the correct "
               "database; a table in another "
               "schema is SCHEMA.TABLE";
    if (error->status == QBR_FAILED &&
        (cli_has_option(cli, OPT_WHERE) || cli_has_option(cli, OPT_SET) ||
         cli_has_option(cli, OPT_SELECT) || cli_has_option(cli, OPT_ORDER_BY)))
        return "--where, --set, --select and --order-by are SQL over the table's own columns; if "
               "they are "
               "correct, run \"qbridge doctor --db URL --table NAME\"";
    return error->status == QBR_FAILED && cli->command->run != cli_handle_doctor
               ? "\"qbridge doctor --db URL --table NAME\" checks the database, and lists what is "
                 "missing"
               : "";
}

void cli_add_hint(const cli_context *cli, qbr_error *error)
{
    const char *topic = cli->command ? cli->command->name : cli->group;
    if (error->hint[0])
        return;
    if (error->status == QBR_USAGE)
        qb_error_set_hint(error, "see \"qbridge %s%s--help\"", topic ? topic : "",
                          topic ? " " : "");
    else if (error->cause == QBR_CAUSE_NODE_PERMISSION)
        qb_error_set_hint(error,
                          "run the command as the node's owner, such as with \"sudo -u qbridge\"");
    else if (cli->command && cli_has_option(cli, OPT_DB) && !cli_has_option(cli, OPT_REPLICA) &&
             !qb_span_starts_with(qb_span_from_text(cli_get_text(cli, OPT_DB)), "peer:"))
        qb_error_set_hint(error, "%s", get_database_hint(cli, error));
}
