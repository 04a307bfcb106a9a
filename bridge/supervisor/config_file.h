/* Reads qbridge.ini. */
#ifndef QB_SUPERVISOR_CONFIG_FILE_H
#define QB_SUPERVISOR_CONFIG_FILE_H

#include "supervisor/config.h"

/** Reads the configuration file, if any, applies the options of @p cli as overrides, and validates
 * each job in a child process. Call config_free() on @p out even after a failure. */
qbr_status config_load(serve_config *out, const cli_context *cli, qbr_error *error);
void config_free(serve_config *config);

#endif
