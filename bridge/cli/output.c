#include "cli/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/wait.h"

/* When the progress bar was last drawn, or 0 if none is shown. Guarded by the lock of stderr. The
 * bar is written to the descriptor, since the stream would escape its control sequences. */
static int64_t bar_drawn_at;

static _Atomic bool logs_json;

qb_record record_start(const cli_context *cli)
{
    return (qb_record){.json = cli_has_option(cli, OPT_JSON)};
}

void record_print(qb_record *record)
{
    printf("%s%s", qb_buffer_get_text(&record->text), record->json ? "}\n" : "");
    qb_buffer_free(&record->text);
}

static qbr_status fail_output(qbr_error *error)
{
    return qb_fail(error, QBR_FAILED, "cannot write to standard output: %s", strerror(errno));
}

qbr_status output_print_message(const cli_context *cli, const qbr_message *message,
                                qbr_error *error)
{
    size_t size = 0;
    const char *text = qbr_message_body(message, &size);
    char *json = nullptr;
    if (cli_has_option(cli, OPT_JSON)) {
        if (!(text = json = qbr_message_to_json(message)))
            return qb_fail_memory(error);
        size = strlen(json);
    }
    const bool written = fwrite_unlocked(text, 1, size, stdout) == size &&
                         putchar_unlocked(cli_has_option(cli, OPT_NUL) ? '\0' : '\n') != EOF;
    const qbr_status status = written ? QBR_OK : fail_output(error);
    free(json);
    return status;
}

qbr_status output_flush(bool durable, qbr_error *error)
{
    struct stat info;
    if (fflush(stdout) != 0 || ferror(stdout) ||
        (durable && fstat(STDOUT_FILENO, &info) == 0 && S_ISREG(info.st_mode) &&
         fdatasync(STDOUT_FILENO) != 0))
        return fail_output(error);
    return QBR_OK;
}

void output_clear_progress(void)
{
    flockfile(stderr);
    if (bar_drawn_at != 0)
        dprintf(STDERR_FILENO, "\r\x1b[K");
    bar_drawn_at = 0;
    funlockfile(stderr);
}

void output_set_json_logging(bool json)
{
    logs_json = json;
}

static void print_log(log_level level, const char *job, const char *message, const char *hint)
{
    static const char *const levels[] = {
        [LOG_INFO] = "info", [LOG_WARNING] = "warning", [LOG_ERROR] = "error"};
    qb_record record = {.json = true};
    output_clear_progress();
    if (!logs_json) {
        fprintf(stderr, "qbridge: %s%s%s%s\n%s%s%s", job ? "job " : "", job ? job : "",
                job ? ": " : "", message, *hint ? "  hint: " : "", hint, *hint ? "\n" : "");
        return;
    }
    record_add_timestamp(&record, "time", qb_realtime_ms());
    record_add_text(&record, "level", levels[level]);
    if (job)
        record_add_text(&record, "job", job);
    record_add_text(&record, "message", message);
    if (*hint)
        record_add_text(&record, "hint", hint);
    fprintf(stderr, "%s}\n", qb_buffer_get_text(&record.text));
    qb_buffer_free(&record.text);
}

void output_log(log_level level, const char *job, const char *format, ...)
{
    qbr_error line;
    va_list arguments;
    va_start(arguments, format);
    qb_error_vset(&line, QBR_CAUSE_OTHER, format, arguments);
    va_end(arguments);
    print_log(level, job, line.message, "");
}

void output_print_error(const char *message, const char *hint)
{
    print_log(LOG_ERROR, nullptr, message, hint);
}

void output_warn_rejected(uint64_t reject_count, const char *noun, const char *item,
                          const char *disposition, const char *reason)
{
    enum {
        MAX_REJECTS_SHOWN = 20
    };
    if (reject_count <= MAX_REJECTS_SHOWN)
        output_warn("%s %.80s %s: %s", noun, item, disposition, reason);
    else if (reject_count == MAX_REJECTS_SHOWN + 1)
        output_warn("further rejected items are counted but not shown");
}

bool output_has_terminal(void)
{
    return !logs_json && isatty(STDERR_FILENO) &&
           !qb_span_equal_text(qb_span_from_text(getenv("TERM")), "dumb");
}

void output_draw_progress(uint64_t done_count, int64_t total, int64_t started_at)
{
    enum {
        BAR_WIDTH = 30,
        REDRAW_INTERVAL_MS = 100
    };
    static const char full_bar[BAR_WIDTH + 1] = "##############################";
    const int64_t now = qb_monotonic_ms();
    flockfile(stderr);
    if (now - bar_drawn_at >= REDRAW_INTERVAL_MS) {
        const uint64_t effective_total = qb_max(done_count, total > 0 ? (uint64_t)total : 1);
        const uint64_t rate = done_count * 1000 / (uint64_t)(now - started_at + 1);
        if (total >= 0)
            dprintf(STDERR_FILENO,
                    "\r[%-*.*s] %3d%%  %" PRIu64 " of %" PRIu64 "  %" PRIu64 "/s\x1b[K", BAR_WIDTH,
                    (int)(done_count * BAR_WIDTH / effective_total), full_bar,
                    (int)(done_count * 100 / effective_total), done_count, effective_total, rate);
        else
            dprintf(STDERR_FILENO, "\r%" PRIu64 " so far  %" PRIu64 "/s\x1b[K", done_count, rate);
        bar_drawn_at = now;
    }
    funlockfile(stderr);
}
