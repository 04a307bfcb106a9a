/* serve: the server, its supervised jobs, and the signals that reload and stop them. */
#include "cli/output.h"
#include "cli/signals.h"
#include "supervisor/config_file.h"
#include "supervisor/supervisor.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    STOP_TIMEOUT_SECONDS = 5
};

typedef struct cli_service {
    cli_context *cli;
    serve_config configs[2]; /* The active configuration, and a slot for a reload. */
    size_t config_index;
    qbr_server *server;
    job_supervisor supervisor;
    int signal_fd;
} cli_service;

static void log_listening(const cli_service *service, const char *prefix)
{
    const size_t job_count = service->configs[service->config_index].jobs.count;
    if (!cli_has_option(service->cli, OPT_LOG_FORMAT))
        output_set_json_logging(service->configs[service->config_index].logs_json);
    output_log(LOG_INFO, nullptr, "%s %s, with %zu supervised job%s", prefix,
               qbr_server_url(service->server), job_count, job_count == 1 ? "" : "s");
}

static void reload_config(cli_service *service)
{
    serve_config *next_config = &service->configs[!service->config_index];
    qbr_error error;
    if (config_load(next_config, service->cli, &error) == QBR_OK &&
        qbr_server_reload(service->server, &next_config->server, &error) == QBR_OK) {
        supervisor_apply_config(&service->supervisor, next_config);
        service->config_index = !service->config_index;
        log_listening(service, "reloaded, and listening on");
    } else {
        output_log(LOG_ERROR, nullptr,
                   "cannot reload, so the previous configuration remains active: %s",
                   error.message);
    }
    config_free(&service->configs[!service->config_index]);
}

/* The jobs stop first, since they may need the server to finish. */
static void run_event_loop(cli_service *service)
{
    pollfd_vector poll_fds = {0};
    for (bool stopping = false;;) {
        struct signalfd_siginfo signal = {0};
        poll_fds.count = 0;
        QB_VECTOR_ADD(&poll_fds, (struct pollfd){.fd = service->signal_fd, .events = POLLIN});
        const int timeout_ms = supervisor_poll_jobs(&service->supervisor, &poll_fds);
        supervisor_report_jobs(&service->supervisor, service->server);
        if (stopping && !service->supervisor.jobs)
            break;
        poll(poll_fds.items, poll_fds.count, timeout_ms);
        if (read(service->signal_fd, &signal, sizeof signal) <= 0 || signal.ssi_signo == SIGCHLD)
            continue;
        if (signal.ssi_signo != SIGHUP) {
            stopping = true;
            supervisor_apply_config(&service->supervisor, nullptr);
        } else if (!stopping) {
            reload_config(service);
        }
    }
    QB_VECTOR_FREE(&poll_fds);
}

static qbr_status prepare_process(cli_service *service, qbr_error *error)
{
    static const int handled_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
    struct rlimit file_limit;
    sigset_t signal_set;
    /* Otherwise each batch from a peer would be allocated in new pages from the kernel. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    /* Otherwise each connection's thread would retain that much memory in its own arena. */
    mallopt(M_ARENA_MAX, 1);
    if (getrlimit(RLIMIT_NOFILE, &file_limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){file_limit.rlim_max, file_limit.rlim_max});
    sigemptyset(&signal_set);
    for (size_t i = 0; i < QB_COUNT(handled_signals); i++)
        sigaddset(&signal_set, handled_signals[i]);
    /* An inherited SIG_IGN for SIGCHLD would discard the exit statuses of children. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_BLOCK, &signal_set, nullptr) != 0 ||
        (service->signal_fd = signalfd(-1, &signal_set, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return qb_fail(error, QBR_FAILED, "cannot set up signal handling: %s", strerror(errno));
    return QBR_OK;
}

/* The start can wait for the node's write lock, so a stop signal ends the process meanwhile. */
static qbr_status start_server(cli_service *service, qbr_error *error)
{
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
    const qbr_status status =
        qbr_server_start(&service->server, service->cli->node, &service->configs[0].server, error);
    pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
    return status;
}

qbr_status cli_handle_serve(cli_context *cli, qbr_error *error)
{
    cli_service state = {.cli = cli, .supervisor.node = cli->node, .signal_fd = -1};
    qbr_status status = prepare_process(&state, error);
    if (status == QBR_OK)
        status = config_load(&state.configs[0], cli, error);
    if (status == QBR_OK && !cli_has_option(cli, OPT_CHECK) &&
        (status = start_server(&state, error)) == QBR_OK) {
        log_listening(&state, "listening on");
        supervisor_apply_config(&state.supervisor, &state.configs[0]);
        run_event_loop(&state);
        /* Recovery may be blocked on an unresponsive database. Exiting without cleanup is safe. */
        signals_set_exit_timeout(STOP_TIMEOUT_SECONDS);
        qbr_server_stop(state.server);
    }
    config_free(&state.configs[state.config_index]);
    close(state.signal_fd);
    return status;
}
