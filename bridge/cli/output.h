/* The command's output: records as text or as JSON Lines, messages, and warnings. */
#ifndef QB_CLI_OUTPUT_H
#define QB_CLI_OUTPUT_H

#include "base/record.h"
#include "cli/cli.h"

qb_record record_start(const cli_context *cli);
void record_print(qb_record *record);

/** Prints the body of @p message, or with --json the whole message as JSON. */
qbr_status output_print_message(const cli_context *cli, const qbr_message *message,
                                qbr_error *error);

/** Flushes standard output, and fails if any write to the stream has failed. If @p durable is set
 * and standard output is a regular file, also calls fdatasync(). */
qbr_status output_flush(bool durable, qbr_error *error);

typedef enum log_level {
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR
} log_level;

void output_set_json_logging(bool json);

/** Prints a line to standard error, with control characters sanitized. @p job may be nullptr. */
void output_log(log_level level, const char *job, const char *format, ...) QB_PRINTF(3, 4);
#define output_warn(...) output_log(LOG_WARNING, nullptr, __VA_ARGS__)

/** Prints the command's error. @p hint may be empty. */
void output_print_error(const char *message, const char *hint);

/** Logs a warning for a rejected item, unless @p reject_count, which includes that item, is over
 * the limit. */
void output_warn_rejected(uint64_t reject_count, const char *noun, const char *item,
                          const char *disposition, const char *reason);

/** Whether standard error is a terminal that can show a progress bar. */
bool output_has_terminal(void);

/** Draws the progress bar, at most ten times a second. @p total is negative if unknown. */
void output_draw_progress(uint64_t done_count, int64_t total, int64_t started_at);
void output_clear_progress(void);

#endif
