#include "supervisor/supervisor.h"

#include "base/backoff.h"
#include "base/vector.h"
#include "base/wait.h"
#include "cli/output.h"
#include "supervisor/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

enum {
    INITIAL_BACKOFF_MS = 1000,
    MAX_BACKOFF_MS = 60 * 1000,
    BACKOFF_RESET_MS = 30 * 1000, /* A job that has run this long resets its backoff. */
    STOP_TIMEOUT_MS = 10 * 1000,
    /* A continuous job is stalled after this long without progress. A scheduled run has a longer
     * timeout, since such a run may be one transaction. */
    STALL_TIMEOUT_MS = 30 * 1000,
    SCHEDULED_STALL_TIMEOUT_MS = 3600 * 1000,
    SAVE_INTERVAL_MS = 60 * 1000,
    /* The longest wait, because the wall clock can jump and the machine can be suspended. */
    POLL_INTERVAL_MS = 1000
};

typedef struct supervised_job {
    struct supervised_job *next;
    job_supervisor *supervisor;
    char name[QBR_JOB_NAME_SIZE];
    qbr_job_state state;
    const config_job *config; /* nullptr once removed from the configuration. */
    job_child child;
    int64_t started_at;
    int64_t added_at;
    int64_t last_healthy_at;   /* When the job last made progress or was idle. */
    int64_t saved_at;          /* When `state` was last saved to the store. */
    int64_t stop_requested_at; /* When SIGTERM was sent, on the monotonic clock, or 0. */
    int64_t not_before;        /* The earliest restart, on the monotonic clock. */
    unsigned failure_count;    /* Consecutive failures. */

    qbr_error last_error; /* The job's last error. */
} supervised_job;

static void save_job_state(supervised_job *job, bool durable)
{
    qbr_job_state update = job->state;
    qbr_error error;
    update.covered_to = durable ? update.covered_to : 0;
    job->saved_at = qb_realtime_ms();
    if (qbr_job_state_save(job->supervisor->node, job->name, &update, &error) != QBR_OK)
        output_log(LOG_WARNING, job->name, "%s", error.message);
}

static void record_error(supervised_job *job, int64_t timestamp, const char *error_text)
{
    job->state.failed_at = timestamp;
    snprintf(job->state.failure, sizeof job->state.failure, "%.*s",
             (int)sizeof job->state.failure - 1, error_text);
}

static void read_heartbeat(supervised_job *job)
{
    const job_heartbeat *heartbeat = job->child.heartbeat;
    const int64_t last_healthy_at =
        heartbeat->is_idle ? qb_realtime_ms() : heartbeat->last_healthy_at;
    job->last_healthy_at =
        last_healthy_at > job->last_healthy_at ? last_healthy_at : job->last_healthy_at;
    if (job->config && job->config->schedule_kind == SCHEDULE_CONTINUOUS &&
        job->last_healthy_at > job->state.succeeded_at)
        job->state.succeeded_at = job->last_healthy_at;
    if (heartbeat->stalled_at > job->state.failed_at)
        record_error(job, heartbeat->stalled_at, heartbeat->last_error);
    if (qb_realtime_ms() - job->saved_at > SAVE_INTERVAL_MS)
        save_job_state(job, false);
}

static void on_line(void *context, const char *line)
{
    supervised_job *job = context;
    const bool is_from_qbridge = qb_span_starts_with(qb_span_from_text(line), "qbridge: ");
    line += is_from_qbridge ? strlen("qbridge: ") : 0;
    if (is_from_qbridge)
        qb_error_set(&job->last_error, QBR_CAUSE_OTHER, "%s", line);
    output_log(is_from_qbridge ? LOG_WARNING : LOG_INFO, job->name, "%s", line);
}

/* Returns the first timestamp after @p after at which the local time of day is @p time_ms. */
static int64_t get_next_daily_time(int64_t after, int64_t time_ms)
{
    const time_t start = (time_t)(after / 1000);
    struct tm local_time;
    localtime_r(&start, &local_time);
    /* Compare local times of day, or a time that repeats when DST ends would be due twice. */
    for (int days = (local_time.tm_hour * 60LL + local_time.tm_min) * 60 + local_time.tm_sec >=
                    time_ms / 1000;
         ; days++) {
        struct tm day = {.tm_year = local_time.tm_year,
                         .tm_mon = local_time.tm_mon,
                         .tm_mday = local_time.tm_mday + days,
                         .tm_hour = (int)(time_ms / 3600000),
                         .tm_min = (int)(time_ms / 60000 % 60),
                         .tm_sec = (int)(time_ms / 1000 % 60),
                         .tm_isdst = -1};
        const int64_t timestamp = (int64_t)mktime(&day) * 1000;
        if (timestamp > after || days > 1)
            return timestamp;
    }
}

/* Returns the milliseconds until @p job is due. One run covers any number of missed runs. */
static int64_t get_time_until_due(supervised_job *job)
{
    const config_job *job_config = job->config;
    const int64_t now = qb_realtime_ms();
    if (job->state.covered_to > now ||
        (job->state.covered_to == 0 && job_config->schedule_kind == SCHEDULE_DAILY)) {
        job->state.covered_to = now;
        save_job_state(job, true);
    }
    const int64_t covered_to = job->state.covered_to;
    const int64_t due_at = job_config->schedule_kind == SCHEDULE_CONTINUOUS || covered_to == 0 ? now
                           : job_config->schedule_kind == SCHEDULE_INTERVAL
                               ? covered_to + job_config->time_ms
                               : get_next_daily_time(covered_to, job_config->time_ms);
    return due_at - now > job->not_before - qb_monotonic_ms() ? due_at - now
                                                              : job->not_before - qb_monotonic_ms();
}

static void handle_failure(supervised_job *job)
{
    record_error(job, qb_realtime_ms(), job->last_error.message);
    save_job_state(job, false);
    if (qb_realtime_ms() - job->started_at > BACKOFF_RESET_MS)
        job->failure_count = 0;
    const int64_t backoff_ms =
        qb_compute_backoff(INITIAL_BACKOFF_MS, MAX_BACKOFF_MS, ++job->failure_count);
    job->not_before = qb_monotonic_ms() + backoff_ms;
    output_log(LOG_ERROR, job->name, "the job failed, and restarts in %llds",
               (long long)backoff_ms / 1000);
}

/* The retry of an export that had committed stores the start of that earlier run. */
static int64_t get_completed_run_start(const supervised_job *job)
{
    qbr_job_state stored = QBR_JOB_STATE_INIT;
    qbr_error ignored;
    return qbr_job_state_load(&stored, job->supervisor->node, job->name, &ignored) == QBR_OK &&
                   stored.covered_to > job->state.covered_to
               ? stored.covered_to
               : job->started_at;
}

/* A scheduled run that was stopped is still due. */
static void handle_exit(supervised_job *job, int status)
{
    const bool succeeded = WIFEXITED(status) && (WEXITSTATUS(status) == EXIT_DONE ||
                                                 WEXITSTATUS(status) == EXIT_SOME_REJECTED);
    const bool stopped = job->stop_requested_at != 0;
    job->stop_requested_at = 0;
    if (stopped) {
        save_job_state(job, false);
        return;
    }
    if (succeeded && job->config->schedule_kind != SCHEDULE_CONTINUOUS) {
        job->state.covered_to = get_completed_run_start(job);
        job->last_healthy_at = job->state.succeeded_at = qb_realtime_ms();
        save_job_state(job, true);
        job->failure_count = 0;
        return;
    }
    if (WIFSIGNALED(status) || succeeded || WEXITSTATUS(status) == EXIT_STOPPED) {
        qb_error_set(&job->last_error, QBR_CAUSE_OTHER, "the job was terminated by signal %d",
                     WIFSIGNALED(status) ? WTERMSIG(status) : SIGTERM);
        output_log(LOG_WARNING, job->name, "%s", job->last_error.message);
    }
    handle_failure(job);
}

static void start_job(supervised_job *job)
{
    job->started_at = qb_realtime_ms();

    qb_error_set(&job->last_error, QBR_CAUSE_OTHER, "the job failed without an error message");
    if (child_start(&job->child, job->supervisor->config, job->config, false, &job->last_error) ==
        QBR_OK)
        return;
    output_log(LOG_WARNING, job->name, "%s", job->last_error.message);
    handle_failure(job);
}

static void stop_job(supervised_job *job)
{
    if (job->child.pid != 0 && job->stop_requested_at == 0) {
        kill(job->child.pid, SIGTERM);
        job->stop_requested_at = qb_monotonic_ms();
    }
    job->not_before = 0;
    job->failure_count = 0;
}

/* Returns the milliseconds until @p job must be polled again. */
static int64_t poll_job(supervised_job *job, pollfd_vector *poll_fds)
{
    int status = 0;
    if (job->child.pid != 0) {
        child_read_output(&job->child, on_line, job);
        read_heartbeat(job);
        if (job->stop_requested_at != 0 &&
            qb_monotonic_ms() - job->stop_requested_at > STOP_TIMEOUT_MS)
            kill(job->child.pid, SIGKILL);
        if (child_reap(&job->child, false, &status, on_line, job))
            handle_exit(job, status);
    }
    const int64_t remaining_ms =
        job->child.pid == 0 && job->config ? get_time_until_due(job) : POLL_INTERVAL_MS;
    if (remaining_ms <= 0)
        start_job(job);
    if (job->child.pid != 0)
        QB_VECTOR_ADD(poll_fds, (struct pollfd){.fd = job->child.output_fd, .events = POLLIN});
    return remaining_ms > 0 ? remaining_ms : POLL_INTERVAL_MS;
}

int supervisor_poll_jobs(job_supervisor *supervisor, pollfd_vector *poll_fds)
{
    int64_t timeout_ms = POLL_INTERVAL_MS;
    for (supervised_job **link = &supervisor->jobs; *link;) {
        supervised_job *job = *link;
        const int64_t remaining_ms = poll_job(job, poll_fds);
        timeout_ms = remaining_ms < timeout_ms ? remaining_ms : timeout_ms;
        if (job->config || job->child.pid != 0) {
            link = &job->next;
        } else {
            *link = job->next;
            free(job);
        }
    }
    return (int)timeout_ms;
}

static const config_job *find_job_config(const serve_config *config, const char *name)
{
    for (size_t i = 0; config && i < config->jobs.count; i++)
        if (strcmp(config->jobs.items[i].name, name) == 0)
            return &config->jobs.items[i];
    return nullptr;
}

static void add_job(job_supervisor *supervisor, const config_job *job_config)
{
    qbr_error error;
    supervised_job **link = &supervisor->jobs;
    while (*link && (*link)->config != job_config)
        link = &(*link)->next;
    if (*link)
        return;
    if (!(*link = calloc(1, sizeof **link))) {
        output_warn("job %s cannot run: out of memory", job_config->name);
        return;
    }
    **link = (supervised_job){.supervisor = supervisor,
                              .state = QBR_JOB_STATE_INIT,
                              .config = job_config,
                              .added_at = qb_realtime_ms()};
    snprintf((*link)->name, sizeof(*link)->name, "%s", job_config->name);
    if (qbr_job_state_load(&(*link)->state, supervisor->node, job_config->name, &error) != QBR_OK)
        output_log(LOG_WARNING, job_config->name, "%s", error.message);
    (*link)->last_healthy_at = (*link)->state.succeeded_at;
}

void supervisor_apply_config(job_supervisor *supervisor, const serve_config *config)
{
    for (supervised_job *job = supervisor->jobs; job; job = job->next) {
        const config_job *job_config = find_job_config(config, job->name);
        if (!job_config || !job->config ||
            !qb_span_equal(job_config->arguments, job->config->arguments))
            stop_job(job);
        job->not_before = 0;
        job->config = job_config;
    }
    supervisor->config = config;
    for (size_t i = 0; config && i < config->jobs.count; i++)
        add_job(supervisor, &config->jobs.items[i]);
}

static bool is_stalled(const supervised_job *job)
{
    const config_job *job_config = job->config;
    const int64_t start_time =
        job_config->schedule_kind == SCHEDULE_CONTINUOUS ? job->added_at : job->started_at;
    const int64_t inactive_ms =
        qb_realtime_ms() - (job->last_healthy_at > start_time ? job->last_healthy_at : start_time) -
        job_config->program_timeout_ms;
    if (job_config->schedule_kind == SCHEDULE_CONTINUOUS)
        return inactive_ms > STALL_TIMEOUT_MS ||
               (job->child.pid == 0 && job->state.failed_at > job->last_healthy_at);
    return job->state.failed_at >
               (job->child.pid != 0 ? job->last_healthy_at : job->state.succeeded_at) ||
           (job->child.pid != 0 && inactive_ms > SCHEDULED_STALL_TIMEOUT_MS);
}

void supervisor_report_jobs(const job_supervisor *supervisor, qbr_server *server)
{
    QB_VECTOR(qbr_job_report) reports = {0};
    qbr_error ignored; /* The report is repeated within a second. */
    for (const supervised_job *job = supervisor->jobs; job; job = job->next) {
        if (!job->config)
            continue;
        const qbr_job_report report = {.size = sizeof report,
                                       .name = job->name,
                                       .schedule = job->config->schedule,
                                       .running = job->child.pid != 0,
                                       .stalled = is_stalled(job),
                                       .succeeded_at = job->state.succeeded_at,
                                       .failed_at = job->state.failed_at,
                                       .failure = job->state.failure,
                                       .from = job->config->from,
                                       .to = job->config->to};
        QB_VECTOR_ADD(&reports, report);
    }
    if (!reports.failed)
        (void)qbr_server_report_jobs(server, reports.items, reports.count, &ignored);
    QB_VECTOR_FREE(&reports);
}
