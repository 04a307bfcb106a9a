/* The connector of a build without Kafka. */
#include "kafka/connector.h"
#include "kafka/description.h"

static qbr_status fail_unsupported([[maybe_unused]] qb_address *out,
                                   [[maybe_unused]] const char *text, qbr_error *error)
{
    return qb_fail(error, QBR_FAILED, "this qbridge was built without Kafka (QBRIDGE_KAFKA=OFF)");
}

const qb_connector kafka_connector = {KAFKA_DESCRIPTION, .parse_address = fail_unsupported};
