/* qbridge.ini: the settings of "serve", and its supervised jobs. */
#ifndef QB_SUPERVISOR_CONFIG_H
#define QB_SUPERVISOR_CONFIG_H

#include "base/arena.h"
#include "base/vector.h"
#include "cli/cli.h"

typedef enum config_schedule_kind {
    SCHEDULE_CONTINUOUS,
    SCHEDULE_INTERVAL,
    SCHEDULE_DAILY
} config_schedule_kind;

typedef struct config_job {
    const char *name;
    const char *command;
    int line_number;
    config_schedule_kind schedule_kind;
    int64_t time_ms;            /* The interval, or the time of day. */
    const char *schedule;       /* A description of the schedule. */
    int64_t program_timeout_ms; /* The timeout of one run of the job's program. */
    qb_span arguments;          /* The job's arguments, each terminated by a NUL. */
    const char *from;           /* The address of the queue that the job reads, or nullptr. */
    const char *to;             /* The address of the queue that the job writes, or nullptr. */
} config_job;

typedef struct serve_config {
    const char *path;      /* As specified, not made absolute. */
    const char *directory; /* The base of relative paths in the file. */
    const char *node_directory;
    qbr_server_options server;
    int serve_line_number; /* The line number of [serve], or 0. */
    bool logs_json;
    QB_VECTOR(config_job) jobs;
    qb_arena arena;
} serve_config;

#endif
