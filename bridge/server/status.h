/* A node's status, as a health check, as JSON and as metrics. */
#ifndef QB_SERVER_STATUS_H
#define QB_SERVER_STATUS_H

#include "server/http.h"
#include "server/status_snapshot.h"

typedef void status_writer(http_request *request, const server_status *status);

/** Collects the status, and calls @p write to build the reply from that status. */
qbr_status status_handle_request(http_request *request, status_writer *write, qbr_error *error);

static inline int64_t status_get_age(const server_status *status, int64_t since)
{
    return since != 0 && since < status->now ? status->now - since : 0;
}

/** Returns the age of the oldest unresolved transaction in milliseconds. */
int64_t status_get_oldest_tx_age(const server_status *status);

status_writer status_write_json;
status_writer status_write_health;
status_writer status_write_metrics;

#endif
