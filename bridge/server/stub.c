/* Stubs that replace the server in a build without HTTP. */
#include "base/error.h"

#include <qbridge/server.h>

qbr_status qbr_server_check(const qbr_server_options *options, qbr_error *error)
{
    (void)options;
    return qb_fail(error, QBR_FAILED, "this qbridge was built without a server (QBRIDGE_HTTP=OFF)");
}

qbr_status qbr_server_start(qbr_server **out, qbr_node *node, const qbr_server_options *options,
                            qbr_error *error)
{
    (void)node;
    *out = nullptr;
    return qbr_server_check(options, error);
}

qbr_status qbr_server_reload(qbr_server *server, const qbr_server_options *options,
                             qbr_error *error)
{
    (void)server;
    return qbr_server_check(options, error);
}

const char *qbr_server_url(const qbr_server *server)
{
    (void)server;
    return "";
}

qbr_status qbr_server_report_jobs(qbr_server *server, const qbr_job_report *jobs, size_t count,
                                  qbr_error *error)
{
    (void)server, (void)jobs, (void)count;
    return qbr_server_check(nullptr, error);
}

void qbr_server_stop(qbr_server *server)
{
    (void)server;
}
