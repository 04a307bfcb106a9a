#include "cli/supervised.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/wait.h"

enum {
    READ_SIZE = 16 << 10
};

job_heartbeat *supervised_map_heartbeat(int fd)
{
    void *page =
        ftruncate(fd, sizeof(job_heartbeat)) == 0
            ? mmap(nullptr, sizeof(job_heartbeat), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
            : MAP_FAILED;
    return page == MAP_FAILED ? nullptr : page;
}

bool supervised_is_requested(int argc, char **argv)
{
    return argc == 3 && strcmp(argv[1], SUPERVISED_ARGUMENT) == 0;
}

bool supervised_read_command(qb_buffer *input, qb_string_vector *arguments, bool *check_only)
{
    char *read_buffer = nullptr;
    for (ssize_t size = 1;
         size > 0 && (read_buffer = qb_buffer_reserve(input, READ_SIZE)) != nullptr;)
        if ((size = read(STDIN_FILENO, read_buffer, READ_SIZE)) > 0)
            input->size += (size_t)size;
    const long parent_pid = strtol(qb_buffer_get_text(input), nullptr, 10);
    for (size_t offset = strlen(qb_buffer_get_text(input)) + 1; offset < input->size;
         offset += strlen(input->data + offset) + 1)
        QB_VECTOR_ADD(arguments, input->data + offset);
    *check_only = arguments->count > 0 && strcmp(*arguments->items, "check") == 0;
    /* Reopen stdin, so that the job's programs cannot read the command line there. */
    return arguments->count > 0 && QB_VECTOR_PUSH(arguments) && !arguments->failed &&
           !input->failed && freopen("/dev/null", "r", stdin) &&
           prctl(PR_SET_NAME, "qbridge") == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
           getppid() == parent_pid;
}

static void on_activity(void *page, qbr_activity activity, const char *error_text)
{
    job_heartbeat *heartbeat = page;
    if (activity == QBR_STALLED) {
        snprintf(heartbeat->last_error, sizeof heartbeat->last_error, "%s", error_text);
        heartbeat->stalled_at = qb_realtime_ms();
    } else if (activity != QBR_LOOKING || heartbeat->is_idle) {
        heartbeat->last_healthy_at = qb_realtime_ms();
    }
    if (activity != QBR_PROGRESSED)
        heartbeat->is_idle = activity == QBR_IDLING;
}

void supervised_enable_heartbeat(qbr_node *node)
{
    job_heartbeat *page = supervised_map_heartbeat(HEARTBEAT_FD);
    close(HEARTBEAT_FD);
    if (page)
        qbr_node_set_pulse(node, on_activity, page);
}
