#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/signals.h"
#include "cli/supervised.h"
#include "cli/terminal.h"

/* If standard output were closed, the store could be opened as descriptor 1 and be overwritten by
 * output. /dev/null is opened with the opposite access mode, so that I/O on the descriptor still
 * fails. */
static bool ensure_standard_fds(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return false;
    return true;
}

/* Process-wide settings, which the library must not change. ODBC drivers allocate and free each
 * batch cell by cell, so malloc must not return memory to the kernel between batches, and SQLite
 * must not lock a mutex for each allocation and each cell. */
static void tune_allocation(void)
{
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_config(SQLITE_CONFIG_MULTITHREAD);
}

static void log_line(void *context, const char *line)
{
    (void)context;
    output_warn("%s", line);
}

qbr_status cli_open_node(cli_context *cli, qbr_node_mode mode, qbr_error *error)
{
    const qbr_status status = qbr_node_open(&cli->node, cli_get_text(cli, OPT_NODE), mode, error);
    if (status == QBR_OK)
        qbr_node_set_log(cli->node, log_line, nullptr);
    if (status == QBR_OK && cli->is_supervised)
        supervised_enable_heartbeat(cli->node);
    return status;
}

qbr_status cli_open_optional_node(cli_context *cli, qbr_error *error)
{
    const qbr_status status = cli_open_node(cli, QBR_NODE_EXISTING, error);
    return status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND && !cli_has_option(cli, OPT_NODE)
               ? QBR_OK
               : status;
}

static qbr_status run_command(cli_context *cli, qbr_error *error)
{
    if (cli_has_option(cli, OPT_HELP)) {
        cli_print_help(cli->command, cli->group);
        return QBR_OK;
    }
    if (cli_has_option(cli, OPT_VERSION)) {
        printf("qbridge %s\n", qbr_version());
        return QBR_OK;
    }
    const cli_prerequisite prerequisite = cli->command->prerequisite;
    if ((prerequisite >= NEEDS_NODE && cli_open_node(cli, QBR_NODE_EXISTING, error) != QBR_OK) ||
        (prerequisite == NEEDS_QUEUE &&
         qbr_queue_open(&cli->queue, cli->node, cli->arguments[0], error) != QBR_OK))
        return error->status;
    return cli->command->run(cli, error);
}

static cli_exit_code report_status(const cli_context *cli, qbr_status status, qbr_error *error)
{
    if (status == QBR_OK && cli->node && qbr_node_count_damaged(cli->node) > 0)
        return EXIT_SOME_REJECTED;
    if (status == QBR_OK)
        return cli->is_supervised && signals_were_received() ? EXIT_STOPPED : cli->exit_code;
    error->status = status;
    cli_add_hint(cli, error);
    output_print_error(error->message, error->hint);
    return status == QBR_USAGE ? EXIT_USAGE : status == QBR_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILED;
}

void cli_free(cli_context *cli)
{
    qbr_queue_close(cli->queue);
    qbr_node_close(cli->node);
    for (size_t i = 0; i < OPT_COUNT; i++)
        QB_VECTOR_FREE(&cli->values[i].list);
    QB_VECTOR_FREE(&cli->positional_arguments);
    free(cli->database);
    free(cli->replica);
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): the fuzz targets compile this under another name */
int main(int argc, char **argv)
{
    cli_context cli = {0};
    qbr_error error;
    /* With SIGPIPE and SIGXFSZ ignored, a closed pipe and a file size limit are reportable
     * errors. */
    if (argc < 1 || !ensure_standard_fds() || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        signal(SIGXFSZ, SIG_IGN) == SIG_ERR || !terminal_escape_streams())
        return EXIT_FAILED;
    tune_allocation();
    signals_defer_suspension();
    qb_buffer input = {0};
    qb_string_vector arguments = {0};
    if ((cli.is_supervised = supervised_is_requested(argc, argv))) {
        if (!supervised_read_command(&input, &arguments, &cli.check_only))
            return EXIT_FAILED;
        cli.job_name = argv[2];
        argv = arguments.items;
        argc = (int)arguments.count - 1;
    }
    qbr_status status = cli_parse_arguments(&cli, argc, argv, &error);
    output_set_json_logging(cli_get_number(&cli, OPT_LOG_FORMAT) == 1);
    if (status == QBR_OK)
        status = run_command(&cli, &error);
    if (status == QBR_OK)
        status = output_flush(false, &error);
    (void)fflush(stdout);
    const cli_exit_code exit_code = report_status(&cli, status, &error);

    cli_free(&cli);
    QB_VECTOR_FREE(&arguments);
    qb_buffer_free(&input);
    return (int)exit_code;
}
