#include "kafka/url.h"

#include "kafka/description.h"

#include <strings.h>

enum {
    MAX_TOPIC_LENGTH = 249
};

const broker_syntax KAFKA_SYNTAX = {.schemes = {"kafka://", "kafkas://"},
                                    .default_ports = {9092, 9093},
                                    .example = "kafka://user:password@host:9092,host:9092/topic",
                                    .default_user = "",
                                    .parameter_names = {[KAFKA_GROUP] = "group",
                                                        [KAFKA_GAP] = "gap",
                                                        [KAFKA_FORMAT] = "format",
                                                        [KAFKA_MECHANISM] = "mechanism",
                                                        [KAFKA_CA_FILE] = "cacertfile",
                                                        [KAFKA_CERT_FILE] = "certfile",
                                                        [KAFKA_KEY_FILE] = "keyfile"},
                                    .ca_file_index = KAFKA_CA_FILE,
                                    .password_variable = KAFKA_PASSWORD_VARIABLE,
                                    .passfile_variable = "QBRIDGE_KAFKA_PASSFILE",
                                    .default_passfile = ".kafkapass"};

/* The default never sends the password itself. */
const char *kafka_get_mechanism(const broker_url *url)
{
    static const char *const mechanisms[] = {"SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"};
    const char *name = url->parameters[KAFKA_MECHANISM];
    for (size_t i = 0; i < QB_COUNT(mechanisms); i++)
        if (!*name || strcasecmp(name, mechanisms[i]) == 0)
            return mechanisms[i];
    return nullptr;
}

static bool is_topic_name(const char *name)
{
    const size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return length > 0 && length <= MAX_TOPIC_LENGTH && !name[length] && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

/* Returns nullptr, or the text for broker_url_fail(). */
static const char *find_invalid_part(const broker_url *url)
{
    const char *gap = url->parameters[KAFKA_GAP];
    const char *format = url->parameters[KAFKA_FORMAT];
    if (!is_topic_name(url->path))
        return "needs a topic of up to 249 letters, digits, dots, dashes and underscores";
    if (*gap && strcmp(gap, "skip") != 0)
        return "has a gap parameter other than skip";
    if (*format && strcmp(format, "debezium") != 0)
        return "has a format parameter other than debezium";
    if (!kafka_get_mechanism(url))
        return "has a mechanism other than scram-sha-512, scram-sha-256 and plain";
    if (!url->user[0] && (url->password[0] || url->parameters[KAFKA_MECHANISM][0]))
        return "has a password or a mechanism, and no user";
    return nullptr;
}

qbr_status kafka_parse_address(qb_address *out, const char *text, qbr_error *error)
{
    broker_url url;
    if (broker_url_parse(&url, &KAFKA_SYNTAX, text, error) != QBR_OK)
        return error->status;
    const char *error_text = find_invalid_part(&url);
    if (error_text)
        return broker_url_fail(&KAFKA_SYNTAX, error_text, error);
    *out = (qb_address){.needs_definitions = url.parameters[KAFKA_FORMAT][0] != '\0'};
    return broker_url_make_address(out, &url, error);
}
