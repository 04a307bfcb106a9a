/* Keeps control characters in messages, keys and database errors from reaching a terminal. */
#ifndef QB_CLI_TERMINAL_H
#define QB_CLI_TERMINAL_H

/**
 * Replaces each of stdout and stderr that is a terminal with a stream that escapes its output.
 *
 * A C0 control other than newline and tab, DEL and a C1 control become \uXXXX, so JSON stays valid.
 * A byte that is not part of a UTF-8 character becomes \xXX. To send a control sequence, write to
 * the file descriptor. Call this before any output. Returns false if memory runs out.
 */
bool terminal_escape_streams(void);

#endif
