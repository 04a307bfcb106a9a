#include <errno.h>
#include <poll.h>
#include <qbridge/csv.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/utf8.h"
#include "base/wait.h"
#include "cli/output.h"

enum {
    READ_SIZE = 256 << 10,
    /* Lines are sent in one transaction, unless the input is a stream, which may never end. Input
     * that is idle this long is treated as a stream. */
    STREAM_IDLE_MS = 250,
    STREAM_COMMIT_INTERVAL_MS = 1000,
    FORWARD_RETRY_MS = 5000, /* While streaming, the delay before retrying an unreachable peer. */
    /* A CSV record with empty columns can be larger than its body, so a queue's lower limit applies
     * only to the body. */
    MIN_CSV_RECORD_LIMIT = 16 << 20
};

typedef struct cli_sender {
    cli_context *cli;
    qbr_message *message;
    qbr_tx *tx;
    int64_t tx_started_at; /* When `tx` began. */
    bool streaming;
    int64_t uncommitted_count;
    int64_t sent_count;
    int64_t line_number;
    qb_buffer input;
    int64_t forward_at; /* On the monotonic clock. */
    uint64_t dead_lettered_count;
    uint64_t waiting_count;
} cli_sender;

static qbr_status set_properties(const cli_context *cli, qbr_message *message, qbr_error *error)
{
    qbr_message_set_subject(message, cli_get_text(cli, OPT_SUBJECT));
    qbr_message_set_content_type(message, cli_get_text(cli, OPT_CONTENT_TYPE));
    qbr_message_set_correlation_id(message, cli_get_text(cli, OPT_CORRELATION_ID));
    qbr_message_set_group(message, cli_get_text(cli, OPT_GROUP));
    qbr_message_set_delay(message, cli_get_number(cli, OPT_DELAY));
    qbr_message_set_time_to_live(message, cli_get_number(cli, OPT_TTL));
    qbr_message_set_disposable(message, cli_has_option(cli, OPT_NO_DEAD_LETTER));
    qbr_message_set_time_to_reach(message, cli_get_number(cli, OPT_REACH_WITHIN));
    qbr_message_set_any_kind(message, !cli_has_option(cli, OPT_NON_TRANSACTIONAL));
    if (cli_has_option(cli, OPT_PRIORITY))
        qbr_message_set_priority(message, (int)cli_get_number(cli, OPT_PRIORITY));
    if (cli_has_option(cli, OPT_TTL) &&
        cli_get_number(cli, OPT_TTL) <= cli_get_number(cli, OPT_DELAY))
        return qb_fail(
            error, QBR_USAGE,
            "--ttl (%lld ms) must exceed --delay (%lld ms), or the message could never be received",
            (long long)cli_get_number(cli, OPT_TTL), (long long)cli_get_number(cli, OPT_DELAY));
    if (cli_has_option(cli, OPT_REACH_WITHIN) &&
        cli_get_number(cli, OPT_REACH_WITHIN) <= cli_get_number(cli, OPT_DELAY))
        return qb_fail(error, QBR_USAGE,
                       "--reach-within (%lld ms) must exceed --delay (%lld ms), or the message "
                       "could never be delivered",
                       (long long)cli_get_number(cli, OPT_REACH_WITHIN),
                       (long long)cli_get_number(cli, OPT_DELAY));
    for (const char *const *pair = cli_get_list(cli, OPT_HEADER); pair && *pair; pair++)
        if (qbr_message_set_header_pair(message, *pair, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

static qbr_status send_message(cli_sender *sender, qbr_error *error)
{
    qbr_queue *queue = sender->cli->queue;
    if (!sender->tx) {
        const bool non_transactional = cli_has_option(sender->cli, OPT_NON_TRANSACTIONAL) ||
                                       qbr_queue_kind_of(queue) != QBR_QUEUE_TRANSACTIONAL;
        if ((non_transactional ? qbr_tx_begin_plain : qbr_tx_begin)(&sender->tx, sender->cli->node,
                                                                    error) != QBR_OK)
            return error->status;
        if (cli_has_option(sender->cli, OPT_INPUT_FORMAT) &&
            qbr_tx_set_atomic_run(sender->tx, error) != QBR_OK)
            return error->status;
        sender->tx_started_at = qb_monotonic_ms();
    }
    sender->uncommitted_count++;
    return qbr_queue_send(queue, sender->tx, sender->message, error);
}

static qbr_status send_body(cli_sender *sender, qb_span body, qbr_error *error)
{
    const size_t body_limit = qbr_queue_body_limit(sender->cli->queue);
    qbr_message_set_body(sender->message, body.data, body.size);
    if (send_message(sender, error) != QBR_OK)
        return error->status;
    /* Input is not read past the limit, so `body` may be incomplete. */
    if (body.size > body_limit)
        return qb_fail(error, QBR_TRANSIENT,
                       "the queue's size limit was raised while a larger message was read; send "
                       "the message again");
    return QBR_OK;
}

/* A topic's subscribers may be remote. */
static bool needs_forwarding(const qbr_queue *queue)
{
    return qbr_queue_outgoing(queue) || qbr_queue_is_topic(queue);
}

static void on_reject(void *context, const char *id, const char *reason)
{
    output_warn_rejected(++((cli_sender *)context)->dead_lettered_count, "message", id,
                         "cannot be delivered, and is dead-lettered", reason);
}

/* The messages are committed to the outgoing queue, so a failure to forward them does not fail the
 * command. */
static void forward_messages(cli_sender *sender)
{
    const qbr_move_options options = {.size = sizeof options,
                                      .job = QBR_FORWARD,
                                      .to = qbr_queue_address(sender->cli->queue),
                                      .retry_ms = -1,
                                      .allow_loss = cli_has_option(sender->cli, OPT_ALLOW_LOSS),
                                      .context = sender,
                                      .on_reject = on_reject};
    qbr_move *move = nullptr;
    qbr_error error;
    if (qbr_move_new(&move, sender->cli->node, &options, &error) != QBR_OK ||
        qbr_move_run(move, &error) != QBR_OK) {
        if (sender->forward_at == 0)
            output_warn("the messages are in the outgoing queue, but forwarding failed: %s",
                        error.message);
        sender->forward_at = qb_monotonic_ms() + FORWARD_RETRY_MS;
    }
    sender->waiting_count = move ? qbr_move_progress(move)->waiting : (uint64_t)sender->sent_count;
    qbr_move_free(move);
}

static qbr_status commit_messages(cli_sender *sender, qbr_error *error)
{
    const uint64_t unmatched_count = sender->tx ? qbr_tx_count_unmatched(sender->tx) : 0;
    const qbr_status status = sender->tx ? qbr_tx_commit(sender->tx, error) : QBR_OK;
    if (status == QBR_OK && unmatched_count > 0) {
        sender->dead_lettered_count += unmatched_count;
        output_warn(
            "messages that match no subscription of topic \"%s\" are now in dead-xact: %llu",
            qbr_queue_address(sender->cli->queue), (unsigned long long)unmatched_count);
    }
    sender->sent_count += status == QBR_OK ? sender->uncommitted_count : 0;
    sender->uncommitted_count = 0;
    sender->tx = nullptr;
    if (status == QBR_OK && needs_forwarding(sender->cli->queue) &&
        qb_monotonic_ms() >= sender->forward_at)
        forward_messages(sender);
    return status;
}

/* Appends one read of standard input to `input`, and sets @p at_eof at end of file. */
static qbr_status read_input_chunk(cli_sender *sender, bool *at_eof, qbr_error *error)
{
    char *read_buffer = qb_buffer_reserve(&sender->input, READ_SIZE);
    if (!read_buffer)
        return qb_fail_memory(error);
    const ssize_t read_size = read(STDIN_FILENO, read_buffer, READ_SIZE);
    if (read_size < 0 && errno == EAGAIN)
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    else if (read_size < 0 && errno != EINTR)
        return qb_fail(error, QBR_FAILED, "cannot read standard input: %s", strerror(errno));
    sender->input.size += read_size > 0 ? (size_t)read_size : 0;
    *at_eof = read_size == 0;
    return QBR_OK;
}

static qbr_status send_input(cli_sender *sender, qbr_error *error)
{
    /* Stop reading past the body limit: the bytes already read suffice for the send to fail. */
    for (bool at_eof = false;
         !at_eof && sender->input.size <= qbr_queue_body_limit(sender->cli->queue);)
        if (read_input_chunk(sender, &at_eof, error) != QBR_OK)
            return error->status;
    return send_body(sender, qb_buffer_get_span(&sender->input), error);
}

static qbr_status send_line(cli_sender *sender, qb_span line, qbr_error *error)
{
    if (++sender->line_number == 1 && qb_is_utf16(line))
        return qb_fail(error, QBR_FAILED, "standard input is UTF-16; convert it to UTF-8");
    const qbr_status status = qb_line_to_body(&line) ? send_body(sender, line, error) : QBR_OK;
    if (status == QBR_ITEM)
        qb_error_add_prefix(error, "line %lld", (long long)sender->line_number);
    return status;
}

/* Sends the complete lines in `input`, whose first @p searched_size bytes contain no newline. */
static qbr_status send_buffered_lines(cli_sender *sender, size_t searched_size, bool at_eof,
                                      qbr_error *error)
{
    qb_span remaining = qb_buffer_get_span(&sender->input);
    for (const char *end;
         (end = memchr(remaining.data + searched_size, '\n', remaining.size - searched_size));) {
        const qb_span line = {remaining.data, (size_t)(end - remaining.data)};
        if (send_line(sender, line, error) != QBR_OK)
            return error->status;
        remaining = qb_span_skip(remaining, line.size + 1);
        searched_size = 0;
    }
    if (at_eof ||
        remaining.size > qbr_queue_body_limit(sender->cli->queue) + strlen("\xef\xbb\xbf\r")) {
        sender->input.size = 0;
        return send_line(sender, remaining, error);
    }
    if (remaining.size < sender->input.size)
        memmove(sender->input.data, remaining.data, remaining.size);
    sender->input.size = remaining.size;
    return QBR_OK;
}

static qbr_status send_lines(cli_sender *sender, qbr_error *error)
{
    for (bool at_eof = false; !at_eof;) {
        const size_t searched_size = sender->input.size;
        const bool paused =
            sender->tx && poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1,
                               sender->streaming ? 0 : STREAM_IDLE_MS) == 0;
        sender->streaming |= paused;
        if (((paused || (sender->streaming &&
                         qb_monotonic_ms() - sender->tx_started_at > STREAM_COMMIT_INTERVAL_MS)) &&
             commit_messages(sender, error) != QBR_OK) ||
            read_input_chunk(sender, &at_eof, error) != QBR_OK ||
            send_buffered_lines(sender, searched_size, at_eof, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

/* Sets @p out to 0 if --delimiter is not set. */
static qbr_status parse_delimiter(char *out, const cli_context *cli, qbr_error *error)
{
    const qb_span text = qb_span_from_text(cli_get_text(cli, OPT_DELIMITER));
    if (!text.data)
        *out = 0;
    else if (cli_find_choice(text, "tab|\\t") >= 0)
        *out = '\t';
    else if (text.size == 1)
        *out = text.data[0];
    else
        return qb_fail(error, QBR_USAGE, "--delimiter needs one ASCII character, or tab");
    return QBR_OK;
}

static qbr_status on_csv_record(void *sender, [[maybe_unused]] qbr_message *message,
                                qbr_error *error)
{
    return send_message(sender, error);
}

static qbr_status feed_csv_input(cli_sender *sender, qbr_csv_parser *parser, qbr_error *error)
{
    const char *body = sender->cli->arguments[1];
    if (body)
        return qbr_csv_parser_feed(parser, body, strlen(body), true, error);
    for (bool at_eof = false; !at_eof; sender->input.size = 0)
        if (read_input_chunk(sender, &at_eof, error) != QBR_OK ||
            qbr_csv_parser_feed(parser, sender->input.data, sender->input.size, at_eof, error) !=
                QBR_OK)
            return error->status;
    return QBR_OK;
}

/* Unlike send_lines(), never commits, however long the input pauses. */
static qbr_status send_csv(cli_sender *sender, qbr_error *error)
{
    qbr_csv_options options = {
        .size = sizeof options,
        .max_record_bytes = qb_max(qbr_queue_body_limit(sender->cli->queue), MIN_CSV_RECORD_LIMIT),
        .on_record = on_csv_record,
        .context = sender,
        .empty_rows = (qbr_csv_empty_rows)cli_get_number(sender->cli, OPT_EMPTY_ROWS),
        .null_text = cli_get_text(sender->cli, OPT_NULL_TEXT),
        .literal = cli_has_option(sender->cli, OPT_LITERAL)};
    qbr_csv_parser *parser = nullptr;
    if (parse_delimiter(&options.delimiter, sender->cli, error) != QBR_OK ||
        qbr_csv_parser_new(&parser, sender->message, &options, error) != QBR_OK)
        return error->status;
    const qbr_status status = feed_csv_input(sender, parser, error);
    qbr_csv_parser_free(parser);
    if (status != QBR_OK)
        qb_error_add_prefix(error, "no record was sent");
    return status;
}

static qbr_status send_all(cli_sender *sender, qbr_error *error)
{
    const char *body = sender->cli->arguments[1];
    if (cli_has_option(sender->cli, OPT_INPUT_FORMAT))
        return send_csv(sender, error);
    if (!cli_has_option(sender->cli, OPT_LINES))
        return body ? send_body(sender, qb_span_from_text(body), error) : send_input(sender, error);
    if (!body)
        return send_lines(sender, error);
    qb_buffer_add_text(&sender->input, body);
    return sender->input.failed ? qb_fail_memory(error)
                                : send_buffered_lines(sender, 0, true, error);
}

static qbr_status check_csv_options(const cli_context *cli, qbr_error *error)
{
    static const cli_option options[] = {OPT_DELIMITER, OPT_EMPTY_ROWS, OPT_NULL_TEXT, OPT_LITERAL};
    for (size_t i = 0; i < QB_COUNT(options); i++)
        if (cli_has_option(cli, options[i]) && !cli_has_option(cli, OPT_INPUT_FORMAT))
            return qb_fail(error, QBR_USAGE, "--%s needs --format csv",
                           CLI_OPTIONS[options[i]].name);
    return QBR_OK;
}

qbr_status cli_handle_send(cli_context *cli, qbr_error *error)
{
    cli_sender state = {.cli = cli};
    if (check_csv_options(cli, error) != QBR_OK ||
        cli_check_exclusive(cli, OPT_LINES, OPT_INPUT_FORMAT, error) != QBR_OK ||
        cli_check_retention(cli, error) != QBR_OK)
        return error->status;
    qbr_status status = qbr_message_new(&state.message, error);
    if (status == QBR_OK)
        status = set_properties(cli, state.message, error);
    if (status == QBR_OK)
        status = send_all(&state, error);
    /* Always try to forward after the last commit. A nonzero value suppresses a second warning. */
    state.forward_at = state.forward_at > 0;
    if (status == QBR_OK)
        status = commit_messages(&state, error);
    cli->exit_code = state.dead_lettered_count > 0 ? EXIT_SOME_REJECTED : EXIT_DONE;
    qbr_tx_rollback(state.tx);
    if (status != QBR_OK && status != QBR_UNKNOWN && status != QBR_USAGE &&
        cli_has_option(cli, OPT_LINES))
        qb_error_set_hint(error, "%lld of the messages were sent before this error",
                          (long long)state.sent_count);
    if (status == QBR_OK && cli_has_option(cli, OPT_JSON)) {
        qb_record record = record_start(cli);
        record_add_number(&record, "sent", state.sent_count);
        if (!cli_has_option(cli, OPT_LINES) && !cli_has_option(cli, OPT_INPUT_FORMAT))
            record_add_text(&record, "id", qbr_message_id(state.message));
        if (needs_forwarding(cli->queue)) {
            record_add_number(&record, "dead_lettered", (int64_t)state.dead_lettered_count);
            record_add_number(&record, "pending", (int64_t)state.waiting_count);
        }
        record_print(&record);
    }
    qb_buffer_free(&state.input);
    qbr_message_free(state.message);
    return status;
}
