#include "rabbitmq/declaration.h"

#include <inttypes.h>
#include <stdio.h>

#define DEAD_LETTER_EXCHANGE "x-dead-letter-exchange"

static size_t find_argument_index(const rmq_declaration *declaration, qb_span name)
{
    size_t index = 0;
    while (index < declaration->argument_count &&
           !qb_span_equal_text(name, declaration->arguments[index].name))
        index++;
    return index;
}

/* Returns nullptr if the queue has no such argument. */
static const char *get_argument(const rmq_declaration *declaration, const char *name)
{
    const size_t index = find_argument_index(declaration, qb_span_from_text(name));
    if (index == declaration->argument_count ||
        declaration->arguments[index].kind == AMQP_FIELD_KIND_VOID)
        return nullptr;
    return declaration->arguments[index].value;
}

static bool has_argument_value(const rmq_declaration *declaration, const char *name,
                               const char *expected)
{
    return qb_span_equal_text(qb_span_from_text(get_argument(declaration, name)), expected);
}

/* False if there is no space for the argument. */
static bool set_argument(rmq_declaration *declaration, qb_span name, qb_span value, uint8_t kind)
{
    const size_t index = find_argument_index(declaration, name);
    if (index == RMQ_MAX_ARGUMENTS || name.size >= RMQ_ARGUMENT_NAME_SIZE)
        return false;
    rmq_argument *argument = &declaration->arguments[index];
    snprintf(argument->name, sizeof argument->name, "%.*s", (int)name.size, name.data);
    snprintf(argument->value, sizeof argument->value, "%.*s", (int)value.size, value.data);
    argument->kind = kind;
    if (index == declaration->argument_count)
        declaration->argument_count++;
    return true;
}

void rmq_declaration_init(rmq_declaration *out, int64_t max_bytes)
{
    char digits[24];
    *out = (rmq_declaration){
        .is_durable = true,
        .arguments = {{"x-queue-type", "quorum", AMQP_FIELD_KIND_UTF8},
                      /* From 4.0 the default is to drop a message after 20 deliveries. Before that,
                       * -1 did not mean "no limit", and with no limit a returned message lost its
                       * position. */
                      {"x-delivery-limit", "2147483647", AMQP_FIELD_KIND_I64},
                      /* The default drops the oldest messages, if a policy sets a length limit. */
                      {"x-overflow", "reject-publish", AMQP_FIELD_KIND_UTF8}},
        .argument_count = 3};
    snprintf(digits, sizeof digits, "%" PRId64, max_bytes);
    if (max_bytes != 0)
        (void)set_argument(out, qb_span_from_text("x-max-length-bytes"), qb_span_from_text(digits),
                           AMQP_FIELD_KIND_I64);
}

static amqp_table_entry_t encode_argument(const rmq_argument *argument)
{
    amqp_table_entry_t entry = {rmq_text_to_bytes(argument->name), {.kind = argument->kind}};
    if (argument->kind == AMQP_FIELD_KIND_I64)
        (void)qb_span_to_int(qb_span_from_text(argument->value), &entry.value.value.i64);
    else if (argument->kind == AMQP_FIELD_KIND_BOOLEAN)
        entry.value.value.boolean = strcmp(argument->value, "true") == 0;
    else
        entry.value.value.bytes = rmq_text_to_bytes(argument->value);
    return entry;
}

qbr_status rmq_declaration_send(const rmq_declaration *declaration, rmq_connection *connection,
                                qbr_error *error)
{
    amqp_table_entry_t entries[RMQ_MAX_ARGUMENTS];
    amqp_queue_declare_t method = {.queue =
                                       rmq_text_to_bytes(connection->url.parameters[RMQ_QUEUE]),
                                   .durable = declaration->is_durable,
                                   .auto_delete = declaration->is_auto_delete,
                                   .arguments = {0, entries}};
    for (size_t i = 0; i < declaration->argument_count; i++)
        if (declaration->arguments[i].kind != AMQP_FIELD_KIND_VOID)
            entries[method.arguments.num_entries++] = encode_argument(&declaration->arguments[i]);
    return rmq_connection_call(connection, AMQP_QUEUE_DECLARE_METHOD, &method, error);
}

/* Returns the text after the first @p marker in @p text, or nullptr. */
static const char *find_after(const char *text, const char *marker)
{
    const char *found = text ? strstr(text, marker) : nullptr;
    return found ? found + strlen(marker) : nullptr;
}

/* The broker omits a type that equals the type that was sent. */
static uint8_t choose_kind(const rmq_declaration *declaration, qb_span name, const char *type)
{
    const size_t index = find_argument_index(declaration, name);
    if (!type)
        return index < declaration->argument_count &&
                       declaration->arguments[index].kind != AMQP_FIELD_KIND_VOID
                   ? declaration->arguments[index].kind
                   : AMQP_FIELD_KIND_UTF8;
    if (qb_span_starts_with(qb_span_from_text(type), "longstr"))
        return AMQP_FIELD_KIND_UTF8;
    return qb_span_starts_with(qb_span_from_text(type), "bool") ? AMQP_FIELD_KIND_BOOLEAN
                                                                : AMQP_FIELD_KIND_I64;
}

/* Applies "inequivalent arg 'NAME' for ...: received ... but current is CURRENT", where CURRENT is
 * "none", "'VALUE'" or "the value 'VALUE' of type 'TYPE'". False for any other text, such as one
 * that was truncated to AMQP's 255 bytes. */
static bool apply_mismatch_error(rmq_declaration *declaration, const char *error_text)
{
    const char *name_start = find_after(error_text, "inequivalent arg '");
    const char *current = find_after(name_start, " but current is ");
    if (!name_start)
        return false;
    const qb_span name = {name_start, strcspn(name_start, "'")};
    if (qb_span_equal_text(name, "durable")) {
        declaration->is_durable = false;
        return true;
    }
    if (qb_span_equal_text(name, "auto_delete")) {
        declaration->is_auto_delete = true;
        return true;
    }
    if (qb_span_equal_text(qb_span_from_text(current), "none"))
        return set_argument(declaration, name, qb_span_from_text(""), AMQP_FIELD_KIND_VOID);
    const char *value = find_after(current, "'");
    if (!value || *value == '\0' || value[strlen(value) - 1] != '\'') {
        (void)set_argument(declaration, name, qb_span_from_text("an unknown value"),
                           AMQP_FIELD_KIND_UTF8);
        return false;
    }
    const char *type = find_after(value, "' of type '");
    const char *value_end = type ? strstr(value, "' of type '") : strrchr(value, '\'');
    return set_argument(declaration, name, (qb_span){value, (size_t)(value_end - value)},
                        choose_kind(declaration, name, type));
}

static qbr_status find_dead_letter_exchange(rmq_declaration *declaration,
                                            rmq_connection *connection, qbr_error *error)
{
    const char *name = get_argument(declaration, DEAD_LETTER_EXCHANGE);
    if (!name || *name == '\0')
        return QBR_OK;
    amqp_exchange_declare_t method = {
        .exchange = rmq_text_to_bytes(name), .type = rmq_text_to_bytes("direct"), .passive = true};
    const qbr_status status =
        rmq_connection_call(connection, AMQP_EXCHANGE_DECLARE_METHOD, &method, error);
    declaration->lacks_dead_letter_exchange =
        strstr(connection->channel_error, "no exchange") != nullptr;
    return status;
}

static qbr_status redeclare_until_accepted(rmq_declaration *declaration, rmq_connection *connection,
                                           qbr_error *error)
{
    for (int attempt = 0; attempt < RMQ_MAX_ARGUMENTS; attempt++) {
        connection->channel_error[0] = '\0';
        if (rmq_declaration_send(declaration, connection, error) != QBR_OK)
            return error->status;
        if (connection->channel_error[0] == '\0') {
            declaration->is_complete = true;
            return find_dead_letter_exchange(declaration, connection, error);
        }
        if (!apply_mismatch_error(declaration, connection->channel_error))
            break;
    }
    return QBR_OK;
}

qbr_status rmq_declaration_discover(rmq_declaration *out, rmq_connection *connection,
                                    qbr_error *error)
{
    rmq_declaration_init(out, 0);
    if (rmq_connection_open(connection, error) != QBR_OK)
        return error->status;
    /* The passive declaration comes first, since the others would create a missing queue. */
    qbr_status status = rmq_declare_passive(connection, error);
    if (status == QBR_OK) {
        connection->reopens_channel = true;
        status = redeclare_until_accepted(out, connection, error);
        connection->reopens_channel = false;
    }
    if (status == QBR_OK)
        return QBR_OK;
    out->is_exclusive = strstr(error->message, "RESOURCE_LOCKED") != nullptr;
    return out->is_exclusive || strstr(error->message, "ACCESS_REFUSED") ? QBR_OK : status;
}

int64_t rmq_declaration_get_delivery_limit(const rmq_declaration *declaration)
{
    const char *text = get_argument(declaration, "x-delivery-limit");
    int64_t limit = 0;
    return text && qb_span_to_int(qb_span_from_text(text), &limit) && limit >= 0 ? limit
                                                                                 : INT64_MAX;
}

/* Returns the name of an argument that makes the broker discard messages, or nullptr. */
static const char *find_discarding_argument(const rmq_declaration *declaration)
{
    static const char *const length_limits[] = {"x-max-length", "x-max-length-bytes"};
    const bool dead_letters =
        get_argument(declaration, DEAD_LETTER_EXCHANGE) && !declaration->lacks_dead_letter_exchange;
    /* A quorum queue treats reject-publish-dlx as drop-head. */
    const bool rejects_overflow =
        declaration->is_complete &&
        (has_argument_value(declaration, "x-overflow", "reject-publish") ||
         (has_argument_value(declaration, "x-overflow", "reject-publish-dlx") &&
          !has_argument_value(declaration, "x-queue-type", "quorum")));
    if (get_argument(declaration, "x-expires"))
        return "x-expires";
    if (dead_letters)
        return nullptr;
    if (get_argument(declaration, "x-message-ttl"))
        return "x-message-ttl";
    if (get_argument(declaration, "x-max-age"))
        return "x-max-age";
    for (size_t i = 0; i < QB_COUNT(length_limits) && !rejects_overflow; i++)
        if (get_argument(declaration, length_limits[i]))
            return length_limits[i];
    return nullptr;
}

qbr_status rmq_declaration_check_retention(const rmq_declaration *declaration,
                                           const char *queue_name, qbr_error *error)
{
    const char *argument = find_discarding_argument(declaration);
    if (declaration->is_exclusive)
        (void)qb_fail(error, QBR_FAILED,
                      "the queue is exclusive, so the broker deletes the queue when the declaring "
                      "connection closes");
    else if (!declaration->is_durable)
        (void)qb_fail(error, QBR_FAILED,
                      "the queue is not durable, so a restart of the broker deletes the queue");
    else if (declaration->is_auto_delete)
        (void)qb_fail(error, QBR_FAILED,
                      "the queue is auto-delete, so the broker deletes the queue when the last "
                      "consumer disconnects");
    else if (argument)
        (void)qb_fail(error, QBR_FAILED, "the queue has %s set to %s%s", argument,
                      get_argument(declaration, argument),
                      declaration->lacks_dead_letter_exchange
                          ? ", and the dead-letter exchange does not exist"
                          : "");
    else
        return QBR_OK;
    error->cause = QBR_CAUSE_MISFIT;
    qb_error_add_prefix(error, "queue \"%s\" on the broker can discard messages", queue_name);
    qb_error_set_hint(error, "use a queue created by \"qbridge queue create\", or accept the loss "
                             "with --allow-loss");
    return QBR_FAILED;
}
