/* One section of qbridge.ini, which is a command and its options. */
#ifndef QB_SUPERVISOR_SECTION_H
#define QB_SUPERVISOR_SECTION_H

#include "base/buffer.h"
#include "supervisor/config.h"

/** Zero-initialize before use. */
typedef struct config_section {
    cli_context options; /* Its `command` is nullptr before the first heading. */
    config_job job;
    unsigned char flag_counts[OPT_COUNT]; /* 1 for each flag that is set, to yes or to no. */
    qb_buffer arguments;
    const char *queue; /* The arguments of "process" and "watch". */
    qb_buffer program;
} config_section;

qbr_status section_begin(config_section *section, serve_config *config, qb_span heading,
                         int line_number, qbr_error *error);
qbr_status section_set_key(config_section *section, serve_config *config, const char *key,
                           const char *value, qbr_error *error);

/** Adds the current section, if any, to @p config. */
qbr_status section_end(config_section *section, serve_config *config, qbr_error *error);
void section_free(config_section *section);

#endif
