/* What the checks of syncs need from their caller. */
#ifndef QB_SQL_DOCTOR_SYNC_OPTIONS_H
#define QB_SQL_DOCTOR_SYNC_OPTIONS_H

#include "sql/doctor/diagnostics.h"
#include "sql/status/inventory.h"

typedef struct sync_doctor_options {
    const char *node_id;        /* nullptr if there is no node. */
    const char *node_directory; /* For --node in the suggested commands, or nullptr. */
    /** Whether the node lacks @p queue, or the queue's peer. */
    bool (*is_queue_missing)(void *context, const char *queue);
    sync_skipped_tables_fn *find_skipped_tables;
    /** Unlike in an sql_report_fn, @p hint has no maximum length. */
    void (*report)(void *context, const char *check, sql_severity severity, const char *message,
                   const char *hint);
    void *context;
} sync_doctor_options;

#endif
