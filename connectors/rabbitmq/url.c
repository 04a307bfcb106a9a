#include "rabbitmq/url.h"

#include "base/units.h"
#include "rabbitmq/description.h"

enum {
    DEFAULT_HEARTBEAT_SECONDS = 10,
    MAX_HEARTBEAT_SECONDS = 3600,
    DAY_MS = 24 * 3600 * 1000,
    DEFAULT_RETENTION_DAYS = 7,
    MAX_RETENTION_DAYS = 36500
};

const broker_syntax RMQ_SYNTAX = {.schemes = {"amqp://", "amqps://"},
                                  .default_ports = {5672, 5671},
                                  .example = "amqp://user:password@host:5672/vhost?queue=offered",
                                  .default_user = "guest",
                                  .parameter_names = {[RMQ_QUEUE] = "queue",
                                                      [RMQ_EXCHANGE] = "exchange",
                                                      [RMQ_CA_FILE] = "cacertfile",
                                                      [RMQ_CERT_FILE] = "certfile",
                                                      [RMQ_KEY_FILE] = "keyfile",
                                                      [RMQ_HEARTBEAT] = "heartbeat",
                                                      [RMQ_DEDUP_RETENTION] = "remember"},
                                  .ca_file_index = RMQ_CA_FILE,
                                  .password_variable = RMQ_PASSWORD_VARIABLE,
                                  .passfile_variable = "QBRIDGE_AMQP_PASSFILE",
                                  .default_passfile = ".amqppass"};

int rmq_get_heartbeat_seconds(const broker_url *url)
{
    int64_t seconds = DEFAULT_HEARTBEAT_SECONDS;
    const char *text = url->parameters[RMQ_HEARTBEAT];
    return *text && (!qb_parse_count(text, &seconds) || seconds > MAX_HEARTBEAT_SECONDS)
               ? 0
               : (int)seconds;
}

qbr_status rmq_parse_address(qb_address *out, const char *text, qbr_error *error)
{
    broker_url url;
    if (broker_url_parse(&url, &RMQ_SYNTAX, text, error) != QBR_OK)
        return error->status;
    if (rmq_get_heartbeat_seconds(&url) == 0)
        return broker_url_fail(&RMQ_SYNTAX, "needs a heartbeat of 1 to 3600 seconds", error);
    if (!url.parameters[RMQ_QUEUE][0] == !url.parameters[RMQ_EXCHANGE][0])
        return broker_url_fail(&RMQ_SYNTAX, "needs either ?queue=NAME or ?exchange=NAME", error);
    *out = (qb_address){.dedup_retention_ms = (int64_t)DEFAULT_RETENTION_DAYS * DAY_MS};
    char *retention_text = url.parameters[RMQ_DEDUP_RETENTION];
    if (*retention_text &&
        (!qb_parse_duration(retention_text, &out->dedup_retention_ms) ||
         out->dedup_retention_ms <= 0 || out->dedup_retention_ms / DAY_MS > MAX_RETENTION_DAYS))
        return broker_url_fail(&RMQ_SYNTAX, "needs a remember parameter of " QB_TIME_EXAMPLES,
                               error);
    /* The retention is a consumer's setting, and not part of the queue's identity. */
    *retention_text = '\0';
    if (!url.path[0])
        url.path[0] = '/';
    return broker_url_make_address(out, &url, error);
}
