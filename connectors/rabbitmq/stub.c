/* The connector of a build without RabbitMQ. */
#include "rabbitmq/connector.h"
#include "rabbitmq/description.h"

static qbr_status fail_unsupported(qb_address *out, const char *text, qbr_error *error)
{
    (void)out, (void)text;
    return qb_fail(error, QBR_FAILED,
                   "this qbridge was built without RabbitMQ (QBRIDGE_RABBITMQ=OFF)");
}

const qb_connector rmq_connector = {RMQ_DESCRIPTION, .parse_address = fail_unsupported};
