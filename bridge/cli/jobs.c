/* offer, take, sync, move, forward, replay and queue requeue. */
#include <inttypes.h>
#include <stdio.h>

#include "base/wait.h"
#include "cli/output.h"
#include "cli/signals.h"

enum {
    MAX_SAMPLES_SHOWN = 5,
    STOP_TIMEOUT_SECONDS = 5
};

typedef struct cli_job {
    cli_context *cli;
    const char *item_noun;
    int64_t started_at;
    uint64_t reject_count;
    uint64_t sample_count;
} cli_job;

static void stop_move(void *move)
{
    qbr_move_stop(move);
}

qbr_status cli_run_move(cli_context *cli, qbr_move_options *options, qbr_progress *out,
                        qbr_error *error)
{
    qbr_move *move = nullptr;
    options->size = sizeof *options;
    options->batch = (uint64_t)cli_get_number(cli, OPT_BATCH);
    options->limit = (uint64_t)cli_get_number_or(cli, OPT_LIMIT, (int64_t)options->limit);
    if (cli_has_option(cli, OPT_RETRY_FOR))
        options->retry_ms =
            cli_get_number(cli, OPT_RETRY_FOR) ? cli_get_number(cli, OPT_RETRY_FOR) : -1;
    *out = (qbr_progress){0};
    if (qbr_move_new(&move, cli->node, options, error) != QBR_OK)
        return error->status;
    signals_install_handlers(stop_move, move, STOP_TIMEOUT_SECONDS);
    const qbr_status status = cli->check_only ? QBR_OK : qbr_move_run(move, error);
    signals_clear_job();
    *out = *qbr_move_progress(move);
    if (out->run)
        out->run = memcpy(cli->run_id, out->run, sizeof cli->run_id);
    qbr_move_free(move);
    return status;
}

static void on_reject(void *context, const char *item, const char *reason)
{
    cli_job *job = context;
    output_warn_rejected(++job->reject_count, job->item_noun, item, "cannot be moved", reason);
}

static void on_progress(void *context, const qbr_progress *progress)
{
    const cli_job *job = context;
    const int64_t limit = cli_get_number(job->cli, OPT_LIMIT);
    output_draw_progress(
        progress->moved + progress->dead_lettered + progress->left + progress->discarded,
        limit > 0 && limit < progress->expected ? limit : progress->expected, job->started_at);
}

static qbr_status on_script(void *context, const qbr_message *message, qbr_error *error)
{
    const cli_job *job = context;
    qb_record record = record_start(job->cli);
    if (record.json) {
        record_add_text(&record, "sql", qbr_message_body(message, nullptr));
        record_print(&record);
    } else {
        fputs(qbr_message_body(message, nullptr), stdout);
    }
    return output_flush(false, error);
}

static qbr_status on_sample(void *context, const qbr_message *message, qbr_error *error)
{
    cli_job *job = context;
    const char *content_type = qbr_message_content_type(message);
    if (cli_has_option(job->cli, OPT_CREATE_TABLES) && content_type &&
        strcmp(content_type, QBR_SQL_TYPE) == 0)
        return on_script(context, message, error);
    if (cli_has_option(job->cli, OPT_JSON) || ++job->sample_count > MAX_SAMPLES_SHOWN)
        return QBR_OK;
    output_clear_progress();
    return output_print_message(job->cli, message, error);
}

static void print_json(const cli_job *job, const qbr_progress *progress)
{
    const bool is_dry_run = cli_has_option(job->cli, OPT_DRY_RUN);
    qb_record record = record_start(job->cli);
    record_add_number(&record, "moved", is_dry_run ? 0 : (int64_t)progress->moved);
    record_add_number(&record, "dead_lettered", is_dry_run ? 0 : (int64_t)progress->dead_lettered);
    record_add_number(&record, "pending", (int64_t)(progress->pending + progress->waiting));
    record_add_number(&record, "left", is_dry_run ? 0 : (int64_t)progress->left);
    record_add_number(&record, "discarded", (int64_t)progress->discarded);
    if (progress->repeats > 0)
        record_add_number(&record, "repeats", (int64_t)progress->repeats);
    if (qbr_node_count_damaged(job->cli->node) > 0)
        record_add_number(&record, "damaged", qbr_node_count_damaged(job->cli->node));
    if (is_dry_run) {
        record_add_number(&record, "would_move", (int64_t)progress->moved);
        record_add_number(&record, "would_reject",
                          (int64_t)(progress->dead_lettered + progress->left));
    } else {
        record_add_text(&record, "commit", progress->commit);
    }
    if (progress->run && !is_dry_run)
        record_add_text(&record, "run", progress->run);
    record_add_flag(&record, "stopped", progress->stopped);
    record_add_number(&record, "elapsed_ms", qb_monotonic_ms() - job->started_at);
    record_print(&record);
}

static void print_count(uint64_t count, const char *label)
{
    if (count > 0)
        printf(", %" PRIu64 " %s", count, label);
}

static void print_summary(const cli_job *job, const qbr_progress *progress)
{
    const bool is_dry_run = cli_has_option(job->cli, OPT_DRY_RUN);
    printf("%s %" PRIu64 " %s%s", is_dry_run ? "would move" : "moved", progress->moved,
           job->item_noun, progress->moved == 1 ? "" : "s");
    print_count(progress->dead_lettered, is_dry_run ? "would be dead-lettered" : "dead-lettered");
    print_count(progress->left, is_dry_run ? "would be left behind" : "left behind");
    print_count(progress->discarded, "discarded");
    print_count(progress->repeats, progress->repeats == 1 ? "repeat ignored" : "repeats ignored");
    print_count((uint64_t)qbr_node_count_damaged(job->cli->node), "damaged");
    print_count(progress->pending, "awaiting recovery");
    print_count(progress->waiting, "waiting to be forwarded");
    if (progress->run && progress->moved > 0 && !is_dry_run)
        printf(" in run %s", progress->run);
    printf("%s\n", progress->stopped ? "; stopped by a signal" : "");
}

static qbr_status run_job(cli_context *cli, qbr_move_options *options, qbr_error *error)
{
    cli_job state = {cli,
                     options->job == QBR_OFFER                               ? "row"
                     : options->job == QBR_SYNC || options->job == QBR_APPLY ? "change"
                                                                             : "message",
                     qb_monotonic_ms(), 0, 0};
    qbr_progress progress;
    options->to = cli_get_text(cli, OPT_TO);
    options->database = cli_get_text(cli, OPT_DB);
    options->table = cli_get_text(cli, OPT_TABLE);
    options->commit = (qbr_commit)cli_get_number(cli, OPT_COMMIT);
    options->dry_run = cli_has_option(cli, OPT_DRY_RUN);
    options->allow_loss = cli_has_option(cli, OPT_ALLOW_LOSS);
    options->atomic = cli_has_option(cli, OPT_ATOMIC);
    options->wait_ms = cli_has_option(cli, OPT_FOLLOW) ? QBR_WAIT_FOREVER : 0;
    options->context = &state;
    const bool prints_sql = options->job == QBR_SYNC && options->dry_run;
    options->on_message = prints_sql ? on_script : on_sample;
    options->on_reject = on_reject;
    options->on_progress = output_has_terminal() && !options->wait_ms ? on_progress : nullptr;
    const qbr_status status = cli_run_move(cli, options, &progress, error);
    output_clear_progress();
    if ((status == QBR_OK && !prints_sql && !cli->is_supervised) || progress.dead_lettered > 0 ||
        progress.moved + progress.pending + progress.waiting + progress.discarded +
                state.reject_count >
            0)
        (cli_has_option(cli, OPT_JSON) ? print_json : print_summary)(&state, &progress);
    /* An exit status of failure would have a scheduler send the rows again. */
    if (status == QBR_OK && options->keep && !options->dry_run &&
        output_flush(false, error) != QBR_OK) {
        output_warn("the export is complete, but its summary is lost: %s", error->message);
        clearerr(stdout);
    }
    if (state.reject_count > 0 || progress.dead_lettered > 0)
        cli->exit_code = EXIT_SOME_REJECTED;
    if (status == QBR_OK && (options->atomic || options->keep) && progress.stopped &&
        progress.moved == 0)
        return qb_fail(error, QBR_FAILED, "a signal stopped the atomic job, so nothing was moved");
    return status;
}

qbr_status cli_handle_offer(cli_context *cli, qbr_error *error)
{
    qbr_move_options options = {.job = QBR_OFFER,
                                .where = cli_get_text(cli, OPT_WHERE),
                                .all = cli_has_option(cli, OPT_ALL),
                                .set = cli_get_text(cli, OPT_SET),
                                .order_by = cli_get_text(cli, OPT_ORDER_BY),
                                .columns = cli_get_text(cli, OPT_COLUMNS),
                                .subject = cli_get_text(cli, OPT_SUBJECT),
                                .group = cli_get_text(cli, OPT_GROUP),
                                .format = (qbr_format)cli_get_number(cli, OPT_FORMAT),
                                .xml_root = cli_get_text(cli, OPT_XML_ROOT),
                                .body = cli_get_text(cli, OPT_BODY),
                                .includes = cli_get_list(cli, OPT_INCLUDE),
                                .select = cli_get_text(cli, OPT_SELECT),
                                .job_name = cli->job_name,
                                .keep = cli_has_option(cli, OPT_KEEP),
                                .after_crash =
                                    (qbr_after_crash)cli_get_number(cli, OPT_AFTER_CRASH),
                                .content_type = cli_get_text(cli, OPT_CONTENT_TYPE),
                                .headers_column = cli_get_text(cli, OPT_HEADERS),
                                .headers = cli_get_list(cli, OPT_HEADER)};
    return run_job(cli, &options, error);
}

static qbr_status run_from_queue(cli_context *cli, qbr_job kind, qbr_error *error)
{
    const qbr_selector selector = cli_get_selector(cli);
    qbr_move_options options = {.job = kind,
                                .from = cli_get_text(cli, OPT_FROM),
                                .selector = &selector,
                                .round = cli_has_option(cli, OPT_ROUND),
                                .fire_triggers = cli_has_option(cli, OPT_FIRE_TRIGGERS),
                                .create_tables = cli_has_option(cli, OPT_CREATE_TABLES),
                                .table_maps = cli_get_list(cli, OPT_MAP_TABLE),
                                .column_maps = cli_get_list(cli, OPT_MAP),
                                .body = cli_get_text(cli, OPT_BODY),
                                .includes = cli_get_list(cli, OPT_INCLUDE),
                                .epochs = cli_get_list(cli, OPT_EPOCH),
                                .ignore_unknown_fields =
                                    cli_has_option(cli, OPT_IGNORE_UNKNOWN_FIELDS),
                                .on_conflict = (qbr_conflict)cli_get_number(cli, OPT_ON_CONFLICT)};
    return run_job(cli, &options, error);
}

qbr_status cli_handle_take(cli_context *cli, qbr_error *error)
{
    if (!cli_has_option(cli, OPT_TABLE) && !cli_has_option(cli, OPT_APPLY))
        return qb_fail(error, QBR_USAGE, "take needs --table");
    if (cli_has_option(cli, OPT_FIRE_TRIGGERS) && !cli_has_option(cli, OPT_APPLY))
        return qb_fail(error, QBR_USAGE, "--fire-triggers needs --apply");
    if (cli_check_exclusive(cli, OPT_APPLY, OPT_ON_CONFLICT, error) != QBR_OK)
        return error->status;
    return run_from_queue(cli, cli_has_option(cli, OPT_APPLY) ? QBR_APPLY : QBR_TAKE, error);
}

qbr_status cli_handle_sync(cli_context *cli, qbr_error *error)
{
    if (cli_has_option(cli, OPT_STATUS))
        return cli_handle_sync_status(cli, error);
    if (cli_open_node(cli, QBR_NODE_EXISTING, error) != QBR_OK)
        return error->status;
    if (!cli_has_option(cli, OPT_TABLE) && !cli_has_option(cli, OPT_SCHEMA))
        return qb_fail(error, QBR_USAGE, "sync needs --table or --schema");
    qbr_move_options options = {.job = QBR_SYNC,
                                .schema = cli_get_text(cli, OPT_SCHEMA),
                                .where = cli_get_text(cli, OPT_WHERE),
                                .columns = cli_get_text(cli, OPT_COLUMNS),
                                .tables = cli_get_list(cli, OPT_TABLE),
                                .subject = cli_get_text(cli, OPT_SUBJECT),
                                .resnapshot = cli_has_option(cli, OPT_RESNAPSHOT),
                                .remove = cli_has_option(cli, OPT_REMOVE),
                                .of_node = cli_get_text(cli, OPT_OF_NODE)};
    if (cli_has_option(cli, OPT_SYNC_FORMAT))
        options.format = QBR_FORMAT_DEBEZIUM;
    if (cli_has_option(cli, OPT_CAPTURE))
        options.capture = (qbr_capture)(QBR_CAPTURE_TRIGGERS + cli_get_number(cli, OPT_CAPTURE));
    return run_job(cli, &options, error);
}

qbr_status cli_handle_move(cli_context *cli, qbr_error *error)
{
    return run_from_queue(cli, QBR_MOVE, error);
}

qbr_status cli_handle_forward(cli_context *cli, qbr_error *error)
{
    return run_job(cli, &(qbr_move_options){.job = QBR_FORWARD}, error);
}

qbr_status cli_handle_replay(cli_context *cli, qbr_error *error)
{
    const qbr_selector selector = cli_get_selector(cli);
    qbr_move_options options = {
        .job = QBR_REPLAY, .from = cli->arguments[0], .selector = &selector};
    if (qbr_time_parse(&options.since, cli_get_text(cli, OPT_SINCE), error) != QBR_OK ||
        (cli_has_option(cli, OPT_UNTIL) &&
         qbr_time_parse(&options.until, cli_get_text(cli, OPT_UNTIL), error) != QBR_OK))
        return error->status;
    if (cli_has_option(cli, OPT_UNTIL) && options.until == 0)
        options.until = 1; /* The start of 1970, not the default. */
    return run_job(cli, &options, error);
}

qbr_status cli_handle_requeue(cli_context *cli, qbr_error *error)
{
    if (qbr_queue_open(&cli->queue, cli->node,
                       cli->argument_count ? cli->arguments[0] : QBR_DEAD_XACT_QUEUE,
                       error) != QBR_OK)
        return error->status;
    const char *name = qbr_queue_outgoing(cli->queue) ? qbr_queue_outgoing(cli->queue)
                                                      : qbr_queue_address(cli->queue);
    const bool transactional = qbr_queue_kind_of(cli->queue) == QBR_QUEUE_TRANSACTIONAL;
    qbr_selector selector = cli_get_selector(cli);
    qbr_move_options options = {.job = QBR_REQUEUE,
                                .from = transactional ? QBR_DEAD_XACT_QUEUE : QBR_DEAD_LETTER_QUEUE,
                                .selector = &selector};
    selector.origin = strcmp(name, options.from) == 0 ? nullptr : name;
    return run_job(cli, &options, error);
}
