#include "cli/program.h"

#include <errno.h>

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/wait.h"
#include "cli/watchdog.h"

enum {
    DEFAULT_GRACE_MS = 2000,
    TERM_TO_KILL_MS = 1000
};

void program_add_variable(qb_buffer *variables, const char *prefix, const char *name,
                          const char *value)
{
    qb_buffer_printf(variables, "QBRIDGE_%s", prefix);
    for (; *name; name++) {
        const bool is_lowercase = *name >= 'a' && *name <= 'z';
        const bool is_upper_or_digit =
            (*name >= 'A' && *name <= 'Z') || (*name >= '0' && *name <= '9');
        qb_buffer_add_char(variables, (char)(is_lowercase        ? *name - 'a' + 'A'
                                             : is_upper_or_digit ? *name
                                                                 : '_'));
    }
    qb_buffer_add_char(variables, '=');
    qb_buffer_add(variables, value, strlen(value) + 1);
}

void program_add_number(qb_buffer *variables, const char *name, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)value);
    program_add_variable(variables, "", name, text);
}

static bool is_executable(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

static bool find_executable(user_program *program, const char *name)
{
    snprintf(program->path, sizeof program->path, "%s", name);
    if (strchr(name, '/'))
        return is_executable(name);
    for (qb_span remaining = qb_span_from_text(getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
         remaining.data;) {
        const qb_span directory = qb_span_split(&remaining, ':');
        snprintf(program->path, sizeof program->path, "%.*s%s%s", (int)directory.size,
                 directory.data, directory.size ? "/" : "", name);
        if (is_executable(program->path))
            return true;
    }
    return false;
}

typedef struct variable_search {
    qb_span name;
    bool is_broker_password;
} variable_search;

static void match_broker_password(void *context, const qbr_broker_info *broker)
{
    variable_search *search = context;
    if (broker->password_variable && qb_span_equal_text(search->name, broker->password_variable))
        search->is_broker_password = true;
}

/* Matches the passwords that qbridge reads, and the variables that a parent qbridge process set for
 * another message. */
static bool is_excluded_variable(const char *variable)
{
    static const char *const prefixes[] = {"PGPASSWORD=", "MYSQL_PWD=", "QBRIDGE_"};
    for (size_t i = 0; i < QB_COUNT(prefixes); i++)
        if (qb_span_starts_with(qb_span_from_text(variable), prefixes[i]))
            return true;
    variable_search search = {.name = {variable, strcspn(variable, "=")}};
    qbr_broker_list(match_broker_password, &search);
    return search.is_broker_password;
}

static void add_node_variable(void *variables, const qbr_node_info *node)
{
    char resolved_path[PATH_MAX];
    program_add_variable(variables, "", "NODE",
                         realpath(node->directory, resolved_path) ? resolved_path
                                                                  : node->directory);
}

qbr_status program_open(user_program *out, const cli_context *cli, qbr_error *error)
{
    *out = (user_program){.arguments = cli->arguments + 1,
                          .timeout_ms =
                              cli_get_number_or(cli, OPT_TIMEOUT, PROGRAM_DEFAULT_TIMEOUT_MS),
                          .grace_ms = cli_get_number_or(cli, OPT_GRACE, DEFAULT_GRACE_MS),
                          .stop_fd = eventfd(0, EFD_CLOEXEC),
                          .watchdog_fd = cli->arguments[1] ? watchdog_start() : -1};
    if (out->arguments[0] && !find_executable(out, out->arguments[0])) {
        /* A URL can have a password or a token. */
        if (strstr(out->arguments[0], "://"))
            return qb_fail(error, QBR_USAGE,
                           "the program is a URL: a webhook needs process --post URL");
        (void)qb_fail(error, QBR_FAILED, "cannot find an executable program \"%.200s\"",
                      out->arguments[0]);
        qb_error_set_hint(error,
                          "the program runs without a shell; to get one, use: -- sh -c 'COMMAND'");
        return QBR_FAILED;
    }
    /* An inherited SIG_IGN for SIGCHLD would discard the exit statuses of children. */
    if (out->stop_fd < 0 || (out->arguments[0] && out->watchdog_fd < 0) ||
        signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return qb_fail(error, QBR_FAILED, "cannot set up child process supervision: %s",
                       strerror(errno));
    for (char **variable = environ; *variable; variable++)
        if (!is_excluded_variable(*variable))
            qb_buffer_add(&out->variables, *variable, strlen(*variable) + 1);
    char *queue_address = nullptr;
    if (qbr_address_redact(&queue_address, cli->arguments[0], error) != QBR_OK)
        return error->status;
    program_add_variable(&out->variables, "", "QUEUE", queue_address);
    free(queue_address);
    return qbr_node_describe(cli->node, add_node_variable, &out->variables, error);
}

static void append_variable_pointers(qb_string_vector *list, const qb_buffer *variables)
{
    for (size_t offset = 0; offset < variables->size;
         offset += strlen(variables->data + offset) + 1)
        QB_VECTOR_ADD(list, variables->data + offset);
    list->failed |= variables->failed;
}

/* A memfd rather than a pipe, so that the program need not read its input. */
static int open_input(qb_span input)
{
    const int input_fd = memfd_create("message", MFD_CLOEXEC);
    for (size_t offset = 0; input_fd >= 0 && offset < input.size;) {
        const ssize_t written =
            pwrite(input_fd, input.data + offset, input.size - offset, (off_t)offset);
        if (written <= 0) {
            close(input_fd);
            return -1;
        }
        offset += (size_t)written;
    }
    return input_fd;
}

/* The program has its own process group, so that its children can be killed with the program. The
 * watchdog is notified before execve(), because the program could kill qbridge immediately. */
[[noreturn]] static void exec_program(const user_program *program, int input_fd,
                                      char *const *variables, volatile int *error_code)
{
    static const int modified_signals[] = {SIGPIPE, SIGXFSZ, SIGINT, SIGTERM};
    const union {
        const char *const *const_argv;
        char *const *exec_argv;
    } arguments = {program->arguments};
    sigset_t empty_mask;
    sigemptyset(&empty_mask);
    setpgid(0, 0);
    watchdog_notify(program->watchdog_fd, getpid(), true);
    for (size_t i = 0; i < QB_COUNT(modified_signals); i++)
        signal(modified_signals[i], SIG_DFL);
    if (dup2(input_fd, STDIN_FILENO) >= 0 && sigprocmask(SIG_SETMASK, &empty_mask, nullptr) == 0)
        execve(program->path, arguments.exec_argv, variables);
    *error_code = errno;
    _exit(1);
}

static int reap_child(const user_program *program, pid_t child)
{
    int wait_status = 0;
    watchdog_notify(program->watchdog_fd, child, false);
    while (waitpid(child, &wait_status, 0) < 0 && errno == EINTR) {
    }
    return wait_status;
}

/* Returns the child's pid, or -1 with errno set. Uses vfork(), because fork() would take longer
 * than a small program runs. */
static pid_t spawn_program(const user_program *program, qb_span input, char *const *variables)
{
    const volatile int input_fd = open_input(input);
    volatile int error_code = 0;
    if (input_fd < 0)
        return -1;
    const sigset_t previous_mask = qb_block_signals();
    /* NOLINTNEXTLINE(*insecureAPI.vfork, bugprone-unsafe-functions, cert-msc*) */
    const pid_t child = vfork();
    if (child == 0)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Vfork) */
        exec_program(program, input_fd, variables, &error_code);
    if (child < 0)
        error_code = errno;
    else if (error_code != 0)
        reap_child(program, child);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    close(input_fd);
    errno = error_code;
    return error_code == 0 ? child : -1;
}

typedef enum wait_result {
    WAIT_EXITED,
    WAIT_STOP_REQUESTED,
    WAIT_TIMED_OUT
} wait_result;

/* A @p stop_fd of -1 is ignored. A @p deadline of 0 means no timeout. */
static wait_result wait_for_exit(int pidfd, int stop_fd, int64_t deadline)
{
    for (;;) {
        struct pollfd poll_fds[] = {{.fd = pidfd, .events = POLLIN},
                                    {.fd = stop_fd, .events = POLLIN}};
        const int64_t remaining_ms =
            deadline > qb_monotonic_ms() ? deadline - qb_monotonic_ms() : 0;
        if (poll(poll_fds, QB_COUNT(poll_fds),
                 deadline == 0 || remaining_ms > INT_MAX ? INT_MAX : (int)remaining_ms) > 0)
            return poll_fds[0].revents ? WAIT_EXITED : WAIT_STOP_REQUESTED;
        if (deadline != 0 && remaining_ms <= 0)
            return WAIT_TIMED_OUT;
    }
}

/* Returns the reason for killing the program, or WAIT_EXITED if the program ended without being
 * killed. */
static wait_result supervise_child(const user_program *program, pid_t child)
{
    const int pidfd = (int)syscall(SYS_pidfd_open, child, 0);
    if (pidfd < 0)
        return WAIT_EXITED; /* Without a pidfd, only a blocking waitpid() is possible. */
    wait_result cause = wait_for_exit(
        pidfd, program->stop_fd, program->timeout_ms ? qb_monotonic_ms() + program->timeout_ms : 0);
    if (cause == WAIT_STOP_REQUESTED &&
        wait_for_exit(pidfd, -1, qb_monotonic_ms() + program->grace_ms) == WAIT_EXITED)
        cause = WAIT_EXITED;
    if (cause != WAIT_EXITED) {
        kill(-child, SIGTERM);
        wait_for_exit(pidfd, -1, qb_monotonic_ms() + TERM_TO_KILL_MS);
        kill(-child, SIGKILL);
        kill(child, SIGKILL); /* The child may have left its process group. */
    }
    close(pidfd);
    return cause;
}

program_result program_run(const user_program *program, qb_span input, const qb_buffer *variables,
                           int *status, qbr_error *reason)
{
    const char *name = program->arguments[0];
    qb_string_vector environment = {0};
    append_variable_pointers(&environment, &program->variables);
    append_variable_pointers(&environment, variables);
    QB_VECTOR_PUSH(&environment);
    errno = ENOMEM;
    const pid_t child = environment.failed ? -1 : spawn_program(program, input, environment.items);
    const int error_code = errno;
    QB_VECTOR_FREE(&environment);
    if (child < 0) {
        (void)qb_fail(reason, error_code == E2BIG ? QBR_ITEM : QBR_FAILED, "cannot run %s: %s%s",
                      name, strerror(error_code),
                      error_code == ENOEXEC || error_code == ENOENT ? "; check its #! line" : "");
        return PROGRAM_NOT_STARTED;
    }
    const wait_result cause = supervise_child(program, child);
    const int wait_status = reap_child(program, child);
    *status = WEXITSTATUS(wait_status);
    if (cause != WAIT_EXITED)
        qb_error_set(reason, QBR_CAUSE_OTHER,
                     cause == WAIT_STOP_REQUESTED ? "%s was interrupted" : "%s timed out", name);
    else if (WIFEXITED(wait_status))
        qb_error_set(reason, QBR_CAUSE_OTHER, "%s exited with status %d", name, *status);
    else
        qb_error_set(reason, QBR_CAUSE_OTHER, "%s was killed by signal %d", name,
                     WTERMSIG(wait_status));
    return cause == WAIT_STOP_REQUESTED                     ? PROGRAM_INTERRUPTED
           : cause == WAIT_EXITED && WIFEXITED(wait_status) ? PROGRAM_EXITED
                                                            : PROGRAM_KILLED;
}

void program_stop(const user_program *program)
{
    const int saved_errno = errno;
    eventfd_write(program->stop_fd, 1);
    errno = saved_errno;
}

void program_close(user_program *program)
{
    close(program->stop_fd);
    close(program->watchdog_fd);
    qb_buffer_free(&program->variables);
}
