#include "node/registry.h"

#include "kafka/connector.h"
#include "local/connector.h"
#include "rabbitmq/connector.h"
#include "remote/connector.h"
#include "store/queue/queue.h"

static const qb_connector *const BROKERS[] = {&rmq_connector, &kafka_connector};

static const qb_connector UNKNOWN_BROKER = {.product = "this kind of broker"};

const qb_connector *registry_get_connector(size_t index)
{
    return index < QB_COUNT(BROKERS) ? BROKERS[index] : nullptr;
}

const char *registry_find_broker_address(const char *text, const qb_connector **connector)
{
    const char *first_start = nullptr;
    for (size_t i = 0; i < QB_COUNT(BROKERS); i++) {
        for (const char *const *scheme = BROKERS[i]->schemes; *scheme; scheme++) {
            const char *start = strcasestr(text, *scheme);
            if (!start || (first_start && first_start < start))
                continue;
            first_start = start;
            if (connector)
                *connector = BROKERS[i];
        }
    }
    return first_start;
}

const qb_connector *registry_get_local_connector(void)
{
    return &local_connector;
}

const qb_connector *registry_get_outgoing_connector(const char *name)
{
    const qb_connector *connector = nullptr;
    if (!qb_is_broker_outgoing_name(name))
        return &remote_connector;
    return registry_find_broker_address(name, &connector) == name + strlen(QB_OUTGOING)
               ? connector
               : &UNKNOWN_BROKER;
}
