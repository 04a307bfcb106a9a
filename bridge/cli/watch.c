#include <inttypes.h>
#include <stdio.h>

#include "base/wait.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/signals.h"

typedef struct cli_watcher {
    cli_context *cli;
    user_program program;
    qbr_watch *watch;
    qbr_error failure; /* Its status is QBR_OK until a failure occurs. */
} cli_watcher;

static void print_trigger(const cli_context *cli, const char *trigger, const qbr_queue_info *queue,
                          int64_t age_ms)
{
    if (!cli_has_option(cli, OPT_JSON)) {
        printf("%s: %s trigger; the depth is %" PRId64
               ", and the oldest message has waited %.1fs\n",
               queue->name, trigger, queue->depth, (double)age_ms / 1000);
        return;
    }
    qb_record record = record_start(cli);
    record_add_text(&record, "queue", queue->name);
    record_add_text(&record, "trigger", trigger);
    record_add_number(&record, "depth", queue->depth);
    record_add_number(&record, "age_ms", age_ms);
    record_add_timestamp(&record, "at", qb_realtime_ms());
    record_print(&record);
}

/* Without --once, a failure of the program only logs a warning, so that the watch can fire
 * again. */
static void run_program(cli_watcher *watcher, const char *trigger, const qbr_queue_info *queue,
                        int64_t age_ms)
{
    qb_buffer variables = {0};
    qbr_error reason;
    int status = 0;
    program_add_variable(&variables, "", "TRIGGER", trigger);
    program_add_number(&variables, "DEPTH", queue->depth);
    program_add_number(&variables, "AGE_MS", age_ms);
    const program_result result =
        program_run(&watcher->program, qb_span_from_text(""), &variables, &status, &reason);
    qb_buffer_free(&variables);
    if (result == PROGRAM_INTERRUPTED || (result == PROGRAM_EXITED && status == 0))
        return;
    if (cli_has_option(watcher->cli, OPT_ONCE))
        (void)qb_fail(&watcher->failure, QBR_FAILED, "%s", reason.message);
    else
        output_warn("%s", reason.message);
}

static void on_fire(void *context, qbr_trigger kind, const qbr_queue_info *queue)
{
    cli_watcher *watcher = context;
    const char *trigger = kind == QBR_TRIGGER_DEPTH ? "depth" : "age";
    const int64_t age_ms = queue->oldest_at ? qb_realtime_ms() - queue->oldest_at : 0;
    const bool has_program = watcher->cli->argument_count > 1;
    if (!has_program || cli_has_option(watcher->cli, OPT_JSON))
        print_trigger(watcher->cli, trigger, queue, age_ms);
    if (output_flush(false, &watcher->failure) == QBR_OK && has_program)
        run_program(watcher, trigger, queue, age_ms);
    if (watcher->failure.status != QBR_OK || cli_has_option(watcher->cli, OPT_ONCE))
        qbr_watch_stop(watcher->watch);
}

static void stop_watcher(void *context)
{
    cli_watcher *watcher = context;
    qbr_watch_stop(watcher->watch);
    program_stop(&watcher->program);
}

qbr_status cli_handle_watch(cli_context *cli, qbr_error *error)
{
    cli_watcher state = {.cli = cli};
    const qbr_watch_options options = {
        .size = sizeof options,
        .queue = cli->arguments[0],
        .depth = cli_has_option(cli, OPT_ABOVE) ? cli_get_number(cli, OPT_ABOVE) + 1 : 0,
        .age_ms = cli_get_number(cli, OPT_OLDER_THAN),
        .every_ms = cli_get_number(cli, OPT_EVERY),
        .on_fire = on_fire,
        .context = &state};
    if (!cli_has_option(cli, OPT_ABOVE) && !cli_has_option(cli, OPT_OLDER_THAN))
        return qb_fail(error, QBR_USAGE, "watch needs --above or --older-than");
    if (cli_check_nonzero(cli, OPT_OLDER_THAN, error) != QBR_OK ||
        cli_check_nonzero(cli, OPT_EVERY, error) != QBR_OK)
        return error->status;
    qbr_status status = program_open(&state.program, cli, error);
    if (status == QBR_OK &&
        (status = qbr_watch_new(&state.watch, cli->node, &options, error)) == QBR_OK &&
        !cli->check_only) {
        signals_install_handlers(stop_watcher, &state, 0);
        status = qbr_watch_run(state.watch, error);
        signals_clear_job();
    }
    qbr_watch_free(state.watch);
    program_close(&state.program);
    if (status != QBR_OK || state.failure.status == QBR_OK)
        return status;
    *error = state.failure;
    return error->status;
}
