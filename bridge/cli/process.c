#include <inttypes.h>
#include <sysexits.h>

#include "base/wait.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/signals.h"

typedef struct process_state {
    user_program program;
    bool has_program; /* Otherwise the messages go to a webhook. */
    qbr_processor *processor;
    uint64_t reject_count;
    _Atomic bool stopped;
} process_state;

static void add_message_variables(qb_buffer *variables, const qbr_message *message)
{
    program_add_variable(variables, "", "ID", qbr_message_id(message));
    program_add_variable(variables, "", "SUBJECT", qbr_message_subject(message));
    program_add_variable(variables, "", "CONTENT_TYPE", qbr_message_content_type(message));
    program_add_variable(variables, "", "CORRELATION_ID", qbr_message_correlation_id(message));
    program_add_variable(variables, "", "GROUP", qbr_message_group(message));
    program_add_number(variables, "PRIORITY", qbr_message_priority(message));
    program_add_number(variables, "ATTEMPTS", qbr_message_attempts(message));
    program_add_number(variables, "SENT_AT", qbr_message_sent_at(message));
    for (const char *name = nullptr; (name = qbr_message_next_header(message, name));)
        program_add_variable(variables, "HEADER_", name, qbr_message_header(message, name));
}

static qbr_outcome handle_message(void *context, const qbr_message *message, qbr_tx *tx,
                                  qbr_error *reason)
{
    const process_state *state = context;
    qb_buffer variables = {0};
    qb_span body = {0};
    int status = 0;
    (void)tx;
    body.data = qbr_message_body(message, &body.size);
    add_message_variables(&variables, message);
    const program_result result = program_run(&state->program, body, &variables, &status, reason);
    qb_buffer_free(&variables);
    if (result == PROGRAM_NOT_STARTED)
        return reason->status == QBR_ITEM ? QBR_OUTCOME_REJECT : QBR_OUTCOME_STOP;
    /* A service manager also signals the programs, which must not count as a failed attempt. */
    if (result != PROGRAM_EXITED)
        return result == PROGRAM_INTERRUPTED || state->stopped ? QBR_OUTCOME_STOP
                                                               : QBR_OUTCOME_FAIL;
    return status == 0             ? QBR_OUTCOME_COMMIT
           : status == EX_TEMPFAIL ? QBR_OUTCOME_RETRY
           : status == EX_DATAERR  ? QBR_OUTCOME_REJECT
                                   : QBR_OUTCOME_FAIL;
}

static void on_reject(void *context, const char *id, const char *reason)
{
    output_warn_rejected(++((process_state *)context)->reject_count, "message", id,
                         "is dead-lettered", reason);
}

static void stop_processor(void *context)
{
    process_state *state = context;
    state->stopped = true;
    qbr_processor_stop(state->processor);
    if (state->has_program)
        program_stop(&state->program);
}

/* The text summary goes to standard error, because the programs write to standard output. */
static void print_summary(cli_context *cli, const process_state *state, int64_t started_at)
{
    const uint64_t committed = qbr_processor_count(state->processor, QBR_COUNT_COMMITTED);
    const uint64_t dead_lettered = qbr_processor_count(state->processor, QBR_COUNT_DEAD_LETTERED);
    const uint64_t retried = qbr_processor_count(state->processor, QBR_COUNT_RETRIED);
    const uint64_t failed = qbr_processor_count(state->processor, QBR_COUNT_FAILED);
    const bool is_finite = !cli_has_option(cli, OPT_FOLLOW) && !cli_has_option(cli, OPT_EVERY);
    /* A program's retries are left for the next pass, but a webhook's are usually part of this one.
     */
    const uint64_t postponed =
        state->has_program ? retried : qbr_processor_count(state->processor, QBR_COUNT_POSTPONED);
    const bool has_undelivered =
        postponed > 0 ||
        (retried + failed > 0 && (committed == 0 || cli_has_option(cli, OPT_LIMIT)));
    if (dead_lettered > 0 || (is_finite && has_undelivered))
        cli->exit_code = EXIT_SOME_REJECTED;
    if (cli->is_supervised && committed + dead_lettered + retried + failed == 0)
        return;
    if (!cli_has_option(cli, OPT_JSON)) {
        output_warn("processed %" PRIu64 ", dead-lettered %" PRIu64 ", retried %" PRIu64
                    ", failed attempts %" PRIu64 "%s",
                    committed, dead_lettered, retried, failed,
                    state->stopped ? "; stopped by a signal" : "");
        return;
    }
    qb_record record = record_start(cli);
    record_add_number(&record, "moved", (int64_t)committed);
    record_add_number(&record, "dead_lettered", (int64_t)dead_lettered);
    record_add_number(&record, "pending",
                      (int64_t)qbr_processor_count(state->processor, QBR_COUNT_PENDING));
    record_add_number(&record, "retried", (int64_t)retried);
    record_add_number(&record, "failed", (int64_t)failed);
    record_add_flag(&record, "stopped", state->stopped);
    record_add_number(&record, "elapsed_ms", qb_monotonic_ms() - started_at);
    record_print(&record);
}

static qbr_status check_options(const cli_context *cli, qbr_error *error)
{
    static const cli_option webhook_options[] = {OPT_SECRET_FILE, OPT_CA_FILE};
    const bool has_program = cli->argument_count > 1;
    if (has_program == cli_has_option(cli, OPT_POST))
        return qb_fail(error, QBR_USAGE, "process needs QUEUE -- PROGRAM or QUEUE --post URL%s",
                       has_program ? ", but not both" : "");
    for (size_t i = 0; i < QB_COUNT(webhook_options); i++)
        if (has_program && cli_has_option(cli, webhook_options[i]))
            return qb_fail(error, QBR_USAGE, "--%s needs --post",
                           CLI_OPTIONS[webhook_options[i]].name);
    if (cli_check_exclusive(cli, OPT_FOLLOW, OPT_EVERY, error) != QBR_OK ||
        cli_check_exclusive(cli, OPT_FOLLOW, OPT_WAIT, error) != QBR_OK)
        return error->status;
    return cli_check_nonzero(cli, OPT_EVERY, error);
}

/* In the API, 0 selects the default, so an explicit 0 becomes @p zero_value. */
static int64_t get_duration(const cli_context *cli, cli_option option, int64_t zero_value)
{
    return cli_has_option(cli, option) && cli_get_number(cli, option) == 0
               ? zero_value
               : cli_get_number(cli, option);
}

qbr_status cli_handle_process(cli_context *cli, qbr_error *error)
{
    const int64_t started_at = qb_monotonic_ms();
    const qbr_selector selector = cli_get_selector(cli);
    process_state state = {.has_program = !cli_has_option(cli, OPT_POST)};
    const qbr_webhook_options webhook = {.size = sizeof webhook,
                                         .url = cli_get_text(cli, OPT_POST),
                                         .secret_file = cli_get_text(cli, OPT_SECRET_FILE),
                                         .ca_file = cli_get_text(cli, OPT_CA_FILE),
                                         .timeout_ms =
                                             get_duration(cli, OPT_TIMEOUT, QBR_WAIT_FOREVER),
                                         .grace_ms = get_duration(cli, OPT_GRACE, 1)};
    const qbr_processor_options options = {.size = sizeof options,
                                           .queue = cli->arguments[0],
                                           .selector = &selector,
                                           .handler = state.has_program ? handle_message : nullptr,
                                           .webhook = state.has_program ? nullptr : &webhook,
                                           .context = &state,
                                           .workers = (unsigned)cli_get_int(cli, OPT_WORKERS),
                                           .limit = (uint64_t)cli_get_number(cli, OPT_LIMIT),
                                           .wait_ms = cli_has_option(cli, OPT_FOLLOW)
                                                          ? QBR_WAIT_FOREVER
                                                          : cli_get_number(cli, OPT_WAIT),
                                           .every_ms = cli_get_number(cli, OPT_EVERY),
                                           .max_attempts = cli_get_int(cli, OPT_MAX_ATTEMPTS),
                                           .backoff_ms = get_duration(cli, OPT_BACKOFF, 1),
                                           .batch = state.has_program ? 1 : 0,
                                           .on_reject = on_reject};
    if (check_options(cli, error) != QBR_OK)
        return error->status;
    qbr_status status = state.has_program ? program_open(&state.program, cli, error) : QBR_OK;
    if (status == QBR_OK &&
        (status = qbr_processor_new(&state.processor, cli->node, &options, error)) == QBR_OK &&
        !cli->check_only) {
        signals_install_handlers(stop_processor, &state, 0);
        status = qbr_processor_run(state.processor, error);
        signals_clear_job();
        print_summary(cli, &state, started_at);
    }
    qbr_processor_free(state.processor);
    if (state.has_program)
        program_close(&state.program);
    return status;
}
