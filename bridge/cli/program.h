/* Runs the user's program, without a shell. */
#ifndef QB_CLI_PROGRAM_H
#define QB_CLI_PROGRAM_H

#include <limits.h>

#include "base/buffer.h"
#include "cli/cli.h"

enum {
    PROGRAM_DEFAULT_TIMEOUT_MS = 5 * 60 * 1000
};

typedef struct user_program {
    const char *const *arguments;
    char path[PATH_MAX];
    qb_buffer variables; /* The environment variables common to all runs. */
    int64_t timeout_ms;
    int64_t grace_ms;
    int stop_fd; /* An eventfd. */
    int watchdog_fd;
} user_program;

typedef enum program_result {
    PROGRAM_EXITED,
    PROGRAM_KILLED,      /* By a signal, or after the timeout. */
    PROGRAM_INTERRUPTED, /* By program_stop(). */
    PROGRAM_NOT_STARTED
} program_result;

/** Finds the program that follows the command's first argument. Call program_close() on @p out even
 * after a failure. */
qbr_status program_open(user_program *out, const cli_context *cli, qbr_error *error);

/** Appends QBRIDGE_<prefix><name>=<value> to @p variables, with @p name in uppercase. */
void program_add_variable(qb_buffer *variables, const char *prefix, const char *name,
                          const char *value);
void program_add_number(qb_buffer *variables, const char *name, int64_t value);

/** Runs the program with @p input on standard input, and sets @p status if the program exits.
 * Unless the exit status is 0, @p reason describes the failure. Thread-safe. */
program_result program_run(const user_program *program, qb_span input, const qb_buffer *variables,
                           int *status, qbr_error *reason);

/** Terminates the running programs after `grace_ms`. Async-signal-safe. */
void program_stop(const user_program *program);

void program_close(user_program *program);

#endif
