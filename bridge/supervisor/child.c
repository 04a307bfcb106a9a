#include "supervisor/child.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_LINE_LENGTH = 900,
    READ_SIZE = 16 << 10,
    MAX_FINAL_READS = 64 /* A program that outlives the child could write indefinitely. */
};

/* Returns a memfd with the parent's pid, "check" or "run", and the job's arguments, or -1. */
static int write_command(const config_job *job, bool check_only)
{
    const int fd = memfd_create("command", MFD_CLOEXEC);
    if (fd >= 0 && dprintf(fd, "%d%c%s%c", (int)getpid(), 0, check_only ? "check" : "run", 0) > 0 &&
        write(fd, job->arguments.data, job->arguments.size) == (ssize_t)job->arguments.size &&
        lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    close(fd);
    return -1;
}

/* The child has its own process group, so Ctrl-C reaches the child only once, through the
 * parent. */
static int spawn_child(pid_t *out, const char *directory, const char *name, int input_fd,
                       int output_fd, int heartbeat_fd)
{
    char arguments[3][80] = {"qbridge", SUPERVISED_ARGUMENT};
    posix_spawn_file_actions_t file_actions;
    posix_spawnattr_t attributes;
    sigset_t empty_mask;
    snprintf(arguments[2], sizeof arguments[2], "%s", name);
    sigemptyset(&empty_mask);
    posix_spawn_file_actions_init(&file_actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &empty_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    const int error_code =
        posix_spawn_file_actions_adddup2(&file_actions, input_fd, STDIN_FILENO) ||
                posix_spawn_file_actions_adddup2(&file_actions, output_fd, STDOUT_FILENO) ||
                posix_spawn_file_actions_adddup2(&file_actions, output_fd, STDERR_FILENO) ||
                posix_spawn_file_actions_adddup2(&file_actions, heartbeat_fd, HEARTBEAT_FD) ||
                posix_spawn_file_actions_addclosefrom_np(&file_actions, HEARTBEAT_FD + 1) ||
                posix_spawn_file_actions_addchdir_np(&file_actions, directory)
            ? ENOMEM
            : posix_spawn(out, "/proc/self/exe", &file_actions, &attributes,
                          (char *[]){arguments[0], arguments[1], arguments[2], nullptr}, environ);
    posix_spawn_file_actions_destroy(&file_actions);
    posix_spawnattr_destroy(&attributes);
    return error_code;
}

qbr_status child_start(job_child *out, const serve_config *config, const config_job *job,
                       bool check_only, qbr_error *error)
{
    int pipe_fds[2] = {-1, -1};
    const int input_fd = write_command(job, check_only);
    const int heartbeat_fd = memfd_create("heartbeat", MFD_CLOEXEC);
    *out = (job_child){.heartbeat = supervised_map_heartbeat(heartbeat_fd)};
    const int error_code = input_fd < 0 || !out->heartbeat || pipe2(pipe_fds, O_CLOEXEC) != 0 ||
                                   fcntl(pipe_fds[0], F_SETFL, O_NONBLOCK) != 0
                               ? errno
                               : spawn_child(&out->pid, config->directory, job->name, input_fd,
                                             pipe_fds[1], heartbeat_fd);
    close(input_fd);
    close(heartbeat_fd);
    close(pipe_fds[1]);
    out->output_fd = pipe_fds[0];
    if (error_code == 0)
        return QBR_OK;
    close(pipe_fds[0]);
    if (out->heartbeat)
        munmap(out->heartbeat, sizeof *out->heartbeat);
    *out = (job_child){0};
    return qb_fail(error, QBR_FAILED, "cannot start the process of job \"%s\": %s", job->name,
                   strerror(error_code));
}

static void flush_line(job_child *child, void (*visit)(void *context, const char *line),
                       void *context)
{
    if (child->line.size > 0)
        visit(context, qb_buffer_get_text(&child->line));
    child->line.size = 0;
}

bool child_read_output(job_child *child, void (*visit)(void *context, const char *line),
                       void *context)
{
    char bytes[READ_SIZE];
    const ssize_t size = read(child->output_fd, bytes, sizeof bytes);
    for (ssize_t i = 0; i < size; i++) {
        if (bytes[i] != '\n')
            qb_buffer_add(&child->line, bytes[i] ? &bytes[i] : " ", 1);
        if (bytes[i] == '\n' || child->line.size >= MAX_LINE_LENGTH)
            flush_line(child, visit, context);
    }
    return size > 0;
}

bool child_reap(job_child *child, bool wait, int *status,
                void (*visit)(void *context, const char *line), void *context)
{
    if (waitpid(child->pid, status, wait ? 0 : WNOHANG) != child->pid)
        return false;
    for (int i = 0; i < MAX_FINAL_READS && child_read_output(child, visit, context); i++) {
    }
    flush_line(child, visit, context);
    close(child->output_fd);
    qb_buffer_free(&child->line);
    munmap(child->heartbeat, sizeof *child->heartbeat);
    *child = (job_child){0};
    return true;
}

static void parse_error_line(void *context, const char *line)
{
    qbr_error *error = context;
    if (qb_span_starts_with(qb_span_from_text(line), "qbridge: "))
        qb_error_set(error, QBR_CAUSE_OTHER, "%s", line + strlen("qbridge: "));
    else if (qb_span_starts_with(qb_span_from_text(line), "  hint: "))
        qb_error_set_hint(error, "%s", line + strlen("  hint: "));
}

qbr_status child_validate_job(const serve_config *config, const config_job *job, qbr_error *error)
{
    job_child child;
    int status = 0;
    if (child_start(&child, config, job, true, error) != QBR_OK)
        return error->status;
    qb_error_set(error, QBR_CAUSE_OTHER, "the validation process failed without an error message");
    return child_reap(&child, true, &status, parse_error_line, error) && status == 0
               ? QBR_OK
               : qb_error_set_status(error, QBR_USAGE);
}
