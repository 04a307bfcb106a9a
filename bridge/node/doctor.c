#include <qbridge/doctor.h>
#include <qbridge/recovery.h>

#include "node/address.h"
#include "node/queue_location.h"
#include "node/sync_progress.h"
#include "odbc/odbc.h"
#include "sql/commit/participant.h"
#include "sql/doctor/diagnostics.h"
#include "sql/doctor/sync_doctor.h"

static_assert((int)QBR_CHECK_WARNING == SQL_SEVERITY_WARNING &&
                  (int)QBR_CHECK_PROBLEM == SQL_SEVERITY_ERROR,
              "verdicts are converted by casts");

typedef struct doctor_state {
    qbr_doctor_options options;
    qbr_node *node; /* nullptr if there is none. */
    unsigned failed_check_count;
    size_t unresolved_count;
} doctor_state;

static void report_finding(void *context, const char *name, sql_severity severity,
                           const char *message, const char *hint)
{
    doctor_state *doctor = context;
    doctor->failed_check_count += severity == SQL_SEVERITY_ERROR;
    if (doctor->options.visit)
        doctor->options.visit(doctor->options.context,
                              &(qbr_check){name, (qbr_verdict)severity, message, hint});
}

static void report_check(void *context, const char *name, sql_severity severity,
                         const qbr_error *result)
{
    report_finding(context, name, severity, result->message, result->hint);
}

static void on_node(void *context, const qbr_node_info *node)
{
    qbr_error result;
    qb_error_set(&result, QBR_CAUSE_OTHER, "%s%s%s", node->directory,
                 node->needs_adoption ? ": " : "",
                 node->needs_adoption ? node->needs_adoption : "");
    if (node->needs_adoption)
        qb_error_set_hint(&result, "see \"qbridge node adopt --help\"");
    report_check(context, "node", node->needs_adoption ? SQL_SEVERITY_ERROR : SQL_SEVERITY_OK,
                 &result);
    qb_error_set(&result, QBR_CAUSE_OTHER, "%lld bytes are available%s",
                 (long long)node->available_bytes,
                 node->is_nearly_full ? ", so new messages are refused, or soon will be" : "");
    if (node->is_nearly_full)
        qb_error_set_hint(&result, "receive or purge messages, or free disk space");
    report_check(context, "disk", node->is_nearly_full ? SQL_SEVERITY_WARNING : SQL_SEVERITY_OK,
                 &result);
    if (node->quarantined == 0)
        return;
    qb_error_set(&result, QBR_CAUSE_OTHER, "%lld damaged messages are quarantined",
                 (long long)node->quarantined);
    qb_error_set_hint(&result, "see \"qbridge node check\"");
    report_check(context, "store", SQL_SEVERITY_ERROR, &result);
}

static void on_driver(void *context, const char *database, const char *package,
                      const char *installed_driver)
{
    qbr_error result;
    if (installed_driver)
        qb_error_set(&result, QBR_CAUSE_OTHER, "ODBC for %s: \"%s\"", database, installed_driver);
    else
        qb_error_set(&result, QBR_CAUSE_OTHER, "ODBC for %s: no driver; install %s if needed",
                     database, package);
    report_check(context, "driver", SQL_SEVERITY_OK, &result);
}

static void count_unresolved_tx(void *context, const qbr_tx_info *tx)
{
    ((doctor_state *)context)->unresolved_count += tx->state != QBR_TX_RUNNING;
}

static void check_branches(doctor_state *doctor, qbr_node *node, sql_session *session)
{
    const qbr_recovery_options recovery_options = {.size = sizeof recovery_options,
                                                   .action = QBR_RECOVER_LIST,
                                                   .database =
                                                       session ? doctor->options.database : nullptr,
                                                   .visit = count_unresolved_tx,
                                                   .context = doctor};
    xa_branch_info_vector branches = {0};
    qbr_error result;
    if (!node)
        sql_init_two_phase_resource(session);
    const qbr_status status =
        node ? qbr_node_recover(node, &recovery_options, &result)
             : session->resource.ops->list(&session->resource, &branches, &result);
    doctor->unresolved_count += branches.count;
    QB_VECTOR_FREE(&branches);
    if (status == QBR_OK && doctor->unresolved_count == 0) {
        qb_error_set(&result, QBR_CAUSE_OTHER, "no branch is unresolved");
    } else if (status == QBR_OK) {
        qb_error_set(&result, QBR_CAUSE_OTHER, "%zu unresolved, whose items stay locked",
                     doctor->unresolved_count);
        qb_error_set_hint(&result, "\"qbridge tx list\" lists the branches, and \"qbridge tx "
                                   "recover\" on their node resolves them");
    }
    report_check(doctor, "branches",
                 status == QBR_OK && doctor->unresolved_count == 0 ? SQL_SEVERITY_OK
                                                                   : SQL_SEVERITY_WARNING,
                 &result);
}

static bool is_queue_missing(void *context, const char *queue)
{
    const doctor_state *doctor = context;
    queue_location location;
    qbr_error error;
    return location_resolve(&location, doctor->node, queue, &error) != QBR_OK &&
           error.cause == QBR_CAUSE_NOT_FOUND;
}

static qbr_status find_skipped_tables(void *context, sql_session *session, sync_entry *entry,
                                      qbr_error *error)
{
    return sync_find_skipped_tables(((doctor_state *)context)->node, session, entry, error);
}

static void check_syncs(doctor_state *doctor, sql_session *session)
{
    const sync_doctor_options options = {.node_id = doctor->node ? doctor->node->manager.log->node
                                                                 : nullptr,
                                         .node_directory = doctor->options.node,
                                         .is_queue_missing = is_queue_missing,
                                         .find_skipped_tables = find_skipped_tables,
                                         .report = report_finding,
                                         .context = doctor};
    sync_run_diagnostics(session, &options);
}

qbr_status qbr_doctor(const qbr_doctor_options *options, qbr_error *error)
{
    doctor_state doctor = {0};
    qbr_node *node = nullptr;
    sql_session *session = nullptr;
    if (read_options(&doctor.options, sizeof doctor.options, options, error) != QBR_OK)
        return error->status;
    if (doctor.options.table && !doctor.options.database)
        return qb_fail(error, QBR_USAGE, "table \"%s\" cannot be checked without its database",
                       doctor.options.table);
    if (qbr_node_open(&node, doctor.options.node, QBR_NODE_EXISTING, error) != QBR_OK ||
        qbr_node_describe(node, on_node, &doctor, error) != QBR_OK)
        report_check(
            &doctor, "node",
            error->cause == QBR_CAUSE_NOT_FOUND ? SQL_SEVERITY_WARNING : SQL_SEVERITY_ERROR, error);
    if (!doctor.options.database)
        odbc_list_drivers(on_driver, &doctor);
    else if (sql_session_open(&session, address_connect, doctor.options.database, error) != QBR_OK)
        report_check(&doctor, "connection", SQL_SEVERITY_ERROR, error);
    else
        sql_run_diagnostics(session,
                            &(sql_table_config){.connect = address_connect,
                                                .address = doctor.options.database,
                                                .table = doctor.options.table},
                            report_check, &doctor);
    doctor.node = node;
    if (session)
        check_syncs(&doctor, session);
    if (node || session)
        check_branches(&doctor, node, session);
    sql_session_close(session);
    qbr_node_close(node);
    if (doctor.failed_check_count > 0)
        return qb_fail(error, QBR_FAILED, "%u of the checks found a problem",
                       doctor.failed_check_count);
    return QBR_OK;
}
