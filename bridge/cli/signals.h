/* Graceful shutdown on SIGINT and SIGTERM. A second signal terminates the process immediately,
 * which is as safe as any crash. */
#ifndef QB_CLI_SIGNALS_H
#define QB_CLI_SIGNALS_H

/** Calls @p stop from the signal handler, until signals_clear_job(). Unless @p timeout_seconds is
 * 0, the process exits at most that long after the signal. */
void signals_install_handlers(void (*stop)(void *job), void *job, unsigned timeout_seconds);
void signals_clear_job(void);

bool signals_were_received(void);

/** Makes the process exit with a warning after @p timeout_seconds. */
void signals_set_exit_timeout(unsigned timeout_seconds);

/** Makes Ctrl-Z stop the process outside the node's write lock. */
void signals_defer_suspension(void);

#endif
