#include "cli/signals.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "cli/cli.h"

static void (*stop_job)(void *job);
static void *_Atomic current_job;
static _Atomic unsigned stop_timeout_seconds;
static _Atomic bool signal_received;

static void on_signal(int signal_number)
{
    void *job = current_job;
    (void)signal_number;
    signal_received = true;
    if (job)
        stop_job(job);
    alarm(stop_timeout_seconds);
}

static void on_alarm(int signal_number)
{
    static const char message[] =
        "qbridge: shutdown timed out while waiting for a database or a peer\n"
        "  hint: nothing is lost: \"qbridge tx recover\", or the next job, "
        "will resolve the last batch\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_UNKNOWN);
}

void signals_install_handlers(void (*stop)(void *job), void *job, unsigned timeout_seconds)
{
    /* Without SA_RESTART, so that a write that is blocked on a full pipe is also interrupted. */
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    stop_job = stop;
    current_job = job;
    stop_timeout_seconds = timeout_seconds;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, nullptr);
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

static void on_suspend([[maybe_unused]] int signal_number)
{
    const int saved_errno = errno;
    qbr_suspend_process();
    errno = saved_errno;
}

void signals_defer_suspension(void)
{
    struct sigaction inherited;
    if (sigaction(SIGTSTP, nullptr, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(SIGTSTP, &(struct sigaction){.sa_handler = on_suspend, .sa_flags = SA_RESTART},
                  nullptr);
}

void signals_clear_job(void)
{
    current_job = nullptr;
}

bool signals_were_received(void)
{
    return signal_received;
}

void signals_set_exit_timeout(unsigned timeout_seconds)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, nullptr);
    alarm(timeout_seconds);
}
