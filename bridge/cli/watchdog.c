#include "cli/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum {
    MAX_PROCESS_GROUPS = 1024 /* The maximum number of workers. */
};

[[noreturn]] static void run_watchdog(int notify_fd)
{
    static pid_t groups[MAX_PROCESS_GROUPS];
    size_t group_count = 0;
    sigset_t all_signals;
    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, nullptr);
    setsid();
    /* Close the inherited descriptors. The locks on the node's lock file would otherwise outlive
     * the parent. */
    dup2(notify_fd, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (pid_t group; read(STDIN_FILENO, &group, sizeof group) == sizeof group;) {
        if (group > 0 && group_count < MAX_PROCESS_GROUPS)
            groups[group_count++] = group;
        for (size_t i = 0; group < 0 && i < group_count; i++)
            if (groups[i] == -group)
                groups[i] = groups[--group_count];
    }
    while (group_count > 0)
        kill(-groups[--group_count], SIGKILL);
    _exit(0);
}

int watchdog_start(void)
{
    int pipe_fds[2];
    if (pipe2(pipe_fds, O_CLOEXEC) != 0)
        return -1;
    const pid_t child = fork();
    if (child == 0)
        run_watchdog(pipe_fds[0]);
    close(pipe_fds[0]);
    if (child < 0)
        close(pipe_fds[1]);
    return child < 0 ? -1 : pipe_fds[1];
}

void watchdog_notify(int watchdog_fd, pid_t group, bool running)
{
    const pid_t notification = running ? group : -group;
    while (write(watchdog_fd, &notification, sizeof notification) < 0 && errno == EINTR) {
    }
}
