#include "core/endpoint.h"

#include <stdlib.h>

#include "base/span.h"

qbr_status qb_endpoint_add_session(qb_session **out, qb_endpoint *endpoint, qbr_error *error)
{
    qb_session *session = calloc(1, qb_max(endpoint->ops->session_size, sizeof *session));
    if (!session)
        return qb_fail_memory(error);
    session->endpoint = endpoint;
    qb_session **link = &endpoint->sessions;
    for (; *link; link = &(*link)->next)
        session->index++;
    *out = *link = session;
    return QBR_OK;
}

qbr_status qb_endpoint_connect(qb_endpoint *endpoint, qbr_error *error)
{
    return endpoint->ops->connect ? endpoint->ops->connect(endpoint, error) : QBR_OK;
}

qbr_status qb_session_connect(qb_session *session, qbr_error *error)
{
    const qb_endpoint_ops *ops = session->endpoint->ops;
    return ops->connect_session ? ops->connect_session(session, error) : QBR_OK;
}

bool qb_endpoint_handle_error(qb_endpoint *endpoint, qbr_error *error)
{
    return endpoint->ops->handle_error && endpoint->ops->handle_error(endpoint, error);
}

xa_resource *qb_endpoint_get_resource(qb_endpoint *endpoint)
{
    return endpoint->is_database ? endpoint->ops->get_resource(endpoint) : nullptr;
}

void qb_endpoint_interrupt(qb_endpoint *endpoint)
{
    if (endpoint->ops->interrupt)
        endpoint->ops->interrupt(endpoint);
}

void qb_endpoint_close(qb_endpoint *endpoint)
{
    while (endpoint->sessions) {
        qb_session *session = endpoint->sessions;
        if (endpoint->ops->clear_session)
            endpoint->ops->clear_session(session);
        endpoint->sessions = session->next;
        free(session);
    }
    endpoint->ops->close(endpoint);
}
