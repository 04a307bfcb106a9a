/* Replaces endpoint.c in a build without HTTP. */
#include "webhook/endpoint.h"

static qbr_status fail_unsupported(qbr_error *error)
{
    return qb_fail(error, QBR_FAILED, "this qbridge was built without webhooks (QBRIDGE_HTTP=OFF)");
}

qbr_status webhook_open(webhook_endpoint **out, const webhook_config *config, qbr_error *error)
{
    (void)out, (void)config;
    return fail_unsupported(error);
}

void webhook_close(webhook_endpoint *endpoint)
{
    (void)endpoint;
}

webhook_response webhook_post_message(webhook_endpoint *endpoint, const qb_message *message,
                                      qbr_error *reason)
{
    (void)endpoint, (void)message;
    (void)fail_unsupported(reason);
    return (webhook_response){.result = WEBHOOK_UNREACHABLE};
}

void webhook_cancel_requests(webhook_endpoint *endpoint)
{
    (void)endpoint;
}
