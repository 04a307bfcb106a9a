/* Read-only diagnostics of a database and, optionally, a table. */
#ifndef QB_SQL_DOCTOR_DIAGNOSTICS_H
#define QB_SQL_DOCTOR_DIAGNOSTICS_H

#include "sql/core/endpoints.h"
#include "sql/core/session.h"

typedef enum sql_severity {
    SQL_SEVERITY_OK,
    SQL_SEVERITY_WARNING,
    SQL_SEVERITY_ERROR
} sql_severity;

typedef void sql_report_fn(void *context, const char *check, sql_severity severity,
                           const qbr_error *result);

/** Checks the server of @p session, and `config->table` unless that is nullptr. Calls @p report
 * with each result. */
void sql_run_diagnostics(sql_session *session, const sql_table_config *config,
                         sql_report_fn *report, void *context);

#endif
