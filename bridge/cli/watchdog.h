/* A process that kills the running programs and their children if qbridge dies. Otherwise a program
 * could still be processing a message when the message is redelivered. */
#ifndef QB_CLI_WATCHDOG_H
#define QB_CLI_WATCHDOG_H

#include <sys/types.h>

/** Starts the watchdog. Returns the write end of its pipe, or -1 with errno set. Call this before
 * creating any thread. The watchdog exits when the pipe is closed. */
int watchdog_start(void);

/** Notifies the watchdog that process group @p group has started or, unless @p running, ended. */
void watchdog_notify(int watchdog_fd, pid_t group, bool running);

#endif
