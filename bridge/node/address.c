#include "node/address.h"

#include <stdio.h>
#include <strings.h>

#include "format/glob.h"
#include "node/registry.h"
#include "odbc/odbc.h"
#include "postgres/postgres.h"
#include "store/catalog/peers.h"
#include "store/queue/queue.h"

static const char *skip_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : nullptr;
}

static bool is_valid_name(const char *name, size_t max_length)
{
    static const char allowed_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const size_t length = strspn(name, allowed_characters);
    return length > 0 && length <= max_length && !name[length] && !strchr(".-", *name);
}

qbr_status address_check_short_name(const char *name, const char *noun, qbr_error *error)
{
    if (name && is_valid_name(name, QB_SHORT_NAME_SIZE - 1))
        return QBR_OK;
    return qb_fail(error, QBR_USAGE,
                   "a %s's name has up to 64 letters, digits, dots, dashes and underscores, and "
                   "does not start with a dot or a dash",
                   noun);
}

static qb_span to_lowercase(char out[QB_QUEUE_NAME_SIZE], qb_span text)
{
    const size_t size = qb_min(text.size, QB_QUEUE_NAME_SIZE);
    for (size_t i = 0; i < size; i++)
        out[i] =
            (char)(text.data[i] >= 'A' && text.data[i] <= 'Z' ? text.data[i] | 0x20 : text.data[i]);
    return (qb_span){out, size};
}

bool address_matches_pattern(qb_span pattern, const char *name)
{
    char folded[2][QB_QUEUE_NAME_SIZE];
    return qb_glob_matches(to_lowercase(folded[0], pattern),
                           to_lowercase(folded[1], qb_span_from_text(name)));
}

static qbr_status parse_public_address(queue_address *out, const char *text, qbr_error *error)
{
    char id_text[QB_ID_TEXT_SIZE];
    qb_id id;
    const bool has_braces = text[0] == '{' && text[strlen(text) - 1] == '}';
    snprintf(id_text, sizeof id_text, "%s", text + has_braces);
    if (strlen(text) != QB_ID_TEXT_SIZE - 1U + 2U * has_braces || !qb_id_parse(&id, id_text))
        return qb_fail(error, QBR_USAGE,
                       QB_PUBLIC " needs a queue's id, as shown by \"qbridge queue locate\"");
    qb_id_format(&id, id_text);
    out->kind = ADDRESS_PUBLIC;
    snprintf(out->name, sizeof out->name, QB_PUBLIC "%s", id_text);
    return QBR_OK;
}

/* Parses a queue name, optionally preceded by a host and by MSMQ's "private$". */
static qbr_status parse_queue_path(queue_address *out, const char *path, bool is_direct,
                                   qbr_error *error)
{
    const size_t host_length = strcspn(path, "/\\");
    const char *name = path[host_length] ? path + host_length + 1 : path;
    if (skip_prefix(name, "private$\\") || skip_prefix(name, "private$/"))
        name += strlen("private$/");
    if (path[host_length] && !qb_span_equal_text((qb_span){path, host_length}, ".")) {
        out->kind = ADDRESS_PEER;
        snprintf(out->host, sizeof out->host, "%.*s", (int)host_length, path);
    }
    snprintf(out->name, sizeof out->name, "%s", name);
    const bool is_ip_address =
        is_direct && out->host[0] && !out->host[strspn(out->host, "0123456789abcdefABCDEF:.")];
    if (is_valid_name(name, QB_MAX_NAME_LENGTH) && (!is_direct || path[host_length]) &&
        (out->kind == ADDRESS_LOCAL || is_ip_address ||
         is_valid_name(out->host, sizeof out->host - 2)))
        return QBR_OK;
    /* Do not echo a `path` that may be a URL or a connection string that contains a password. */
    if (strpbrk(path, ":=@"))
        return qb_fail(error, QBR_USAGE,
                       "a queue's address is a plain name, such as \"offered\", a peer's queue, "
                       "such as \"tokyo/offered\", or a broker's queue, such as \"%s\"",
                       registry_get_connector(0)->address_example);
    (void)qb_fail(error, QBR_USAGE, "\"%.200s\" is not the address of a queue", path);
    qb_error_set_hint(error,
                      "a name has up to 124 letters, digits, dots, dashes and underscores, and "
                      "does not start with a dot or a dash; \"PEER/\" may precede the name");
    return QBR_USAGE;
}

const char *address_find_broker(const char *text)
{
    return registry_find_broker_address(text, nullptr);
}

/* Parses the broker address @p text. The name of the local queue that represents the broker's queue
 * is @p prefix followed by the normalized address. */
static qbr_status parse_broker_address(queue_address *out, address_kind kind, const char *prefix,
                                       const char *text, qbr_error *error)
{
    const qb_connector *connector = nullptr;
    (void)registry_find_broker_address(text, &connector);
    if (connector->parse_address(&out->broker, text, error) != QBR_OK)
        return error->status;
    out->kind = kind;
    snprintf(out->name, sizeof out->name, "%s%s", prefix, out->broker.name);
    return QBR_OK;
}

qbr_status address_parse_queue(queue_address *out, const char *address, qbr_error *error)
{
    const char *remaining = nullptr;
    *out = (queue_address){.kind = ADDRESS_LOCAL};
    if (!address || !*address)
        return qb_fail(error, QBR_USAGE, "no queue is named");
    const char *broker = address_find_broker(address);
    if (broker == address)
        return parse_broker_address(out, ADDRESS_BROKER, QB_OUTGOING, broker, error);
    if (broker && skip_prefix(address, QB_OUTGOING) == broker)
        return parse_broker_address(out, ADDRESS_INTERNAL, QB_OUTGOING, broker, error);
    if (broker && skip_prefix(address, QB_RETRIES) == broker)
        return parse_broker_address(out, ADDRESS_INTERNAL, QB_RETRIES, broker, error);
    if (!broker && !strchr(address, '@') &&
        (skip_prefix(address, QB_OUTGOING) || skip_prefix(address, QB_RETURNS))) {
        out->kind = ADDRESS_INTERNAL;
        snprintf(out->name, sizeof out->name, "%s", address);
        return QBR_OK;
    }
    if ((remaining = skip_prefix(address, "FormatName:")) != nullptr)
        address = remaining;
    if ((remaining = skip_prefix(address, QB_PUBLIC)) != nullptr)
        return parse_public_address(out, remaining, error);
    if ((remaining = skip_prefix(address, "DIRECT=OS:")) != nullptr ||
        (remaining = skip_prefix(address, "DIRECT=TCP:")) != nullptr)
        return parse_queue_path(out, remaining, true, error);
    return parse_queue_path(out, address, false, error);
}

static qbr_status connect_to_database(sql_connection **out, const char *address, bool with_timeout,
                                      qbr_error *error)
{
    const qb_span text = qb_span_from_text(address);
    if (qb_span_starts_with(text, "postgresql://") || qb_span_starts_with(text, "postgres://"))
        return pg_connect(out, address, error);
    if (odbc_supports_address(address))
        return odbc_connect(out, address, with_timeout, error);
    return qb_fail(error, QBR_USAGE,
                   "a database's address starts with postgresql://, mariadb://, sqlite: or odbc:");
}

qbr_status address_connect(sql_connection **out, const char *address, qbr_error *error)
{
    return connect_to_database(out, address, false, error);
}

qbr_status address_connect_with_timeout(sql_connection **out, const char *address, qbr_error *error)
{
    return connect_to_database(out, address, true, error);
}
