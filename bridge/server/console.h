/* The console's files, which the build embeds. */
#ifndef QB_SERVER_CONSOLE_H
#define QB_SERVER_CONSOLE_H

#include <stddef.h>

/** Returns the text of the file @p path in console/, or nullptr. */
const char *qb_console_get_file(const char *path);

#endif
