/* Baselines for RabbitMQ, as an application would write them with rabbitmq-c and libpq.
 *
 * usage: rabbitmq publish|consume|offer|take PORT QUEUE COUNT
 *
 *   publish   only publishes, with a window of confirms and no database
 *   consume   only consumes, acknowledges every 1,000 messages and stores nothing
 *   offer     deletes 1,000 rows, publishes them, waits for the confirms, and commits
 *   take      consumes 1,000 messages, inserts them, and acknowledges them
 *
 * offer and take are at-least-once: after a crash they duplicate rows. */
#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <libpq-fe.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    CHANNEL = 1,
    BATCH_SIZE = 1000,
    PUBLISH_WINDOW = 4096,
    PREFETCH = 16000
};

typedef struct broker_client {
    amqp_connection_state_t broker;
    amqp_bytes_t queue;
    long message_count;
    long published_count;
    long first_unconfirmed_tag; /* Every publish with a lower delivery tag is confirmed. */
    bool *confirmed;
} broker_client;

static void require(bool condition, const char *operation)
{
    if (condition)
        return;
    fprintf(stderr, "rabbitmq: cannot %s\n", operation);
    exit(1);
}

static void require_reply(const broker_client *client, const char *operation)
{
    require(amqp_get_rpc_reply(client->broker).reply_type == AMQP_RESPONSE_NORMAL, operation);
}

static PGresult *run_query(PGconn *database, const char *text, const char *parameter)
{
    PGresult *result =
        PQexecParams(database, text, parameter != NULL, NULL, &parameter, NULL, NULL, 0);
    require(PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK,
            text);
    return result;
}

/* Publishes @p body with the properties that qbridge gives a row, so that the broker does the same
 * work. */
static void publish_message(broker_client *client, const char *body)
{
    char id[40];
    snprintf(id, sizeof id, "00000000-0000-4000-8000-%012lx",
             (unsigned long)++client->published_count);
    const amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_CONTENT_TYPE_FLAG |
                  AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TYPE_FLAG | AMQP_BASIC_PRIORITY_FLAG |
                  AMQP_BASIC_TIMESTAMP_FLAG,
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
        .content_type = amqp_cstring_bytes("application/json"),
        .message_id = amqp_cstring_bytes(id),
        .type = amqp_cstring_bytes("stock"),
        .priority = 3,
        .timestamp = (uint64_t)time(NULL)};
    require(amqp_basic_publish(client->broker, CHANNEL, amqp_empty_bytes, client->queue, true,
                               false, &properties, amqp_cstring_bytes(body)) == AMQP_STATUS_OK,
            "publish");
}

/* Returns once at most @p window publishes are unconfirmed. */
static void await_confirms(broker_client *client, long window)
{
    while (client->published_count + 1 - client->first_unconfirmed_tag > window) {
        amqp_method_t method;
        require(amqp_simple_wait_method(client->broker, CHANNEL, AMQP_BASIC_ACK_METHOD, &method) ==
                    AMQP_STATUS_OK,
                "get a confirm");
        const amqp_basic_ack_t *ack = method.decoded;
        const long last_tag = (long)ack->delivery_tag;
        for (long tag = ack->multiple ? client->first_unconfirmed_tag : last_tag; tag <= last_tag;
             tag++)
            client->confirmed[tag] = true;
        while (client->confirmed[client->first_unconfirmed_tag])
            client->first_unconfirmed_tag++;
        amqp_maybe_release_buffers(client->broker);
    }
}

static void run_publisher(broker_client *client)
{
    amqp_confirm_select(client->broker, CHANNEL);
    for (long row = 1; row <= client->message_count; row++) {
        char body[256];
        snprintf(body, sizeof body,
                 "{\"id\":%ld,\"description\":\"item "
                 "%032ld\",\"wanted\":true,\"price\":123.45,\"seen_at\":\"2026-01-01T00:00:01Z\","
                 "\"note\":\"%032ld \\\"boxed\\\", mint\"}",
                 row, row, row);
        publish_message(client, body);
        await_confirms(client, PUBLISH_WINDOW);
    }
    await_confirms(client, 0);
}

static void run_offer_loop(broker_client *client, PGconn *database)
{
    char last_id[24] = "0";
    amqp_confirm_select(client->broker, CHANNEL);
    while (client->published_count < client->message_count) {
        PQclear(run_query(database, "BEGIN", NULL));
        PGresult *rows = run_query(
            database,
            "DELETE FROM stock WHERE id = ANY (ARRAY(SELECT id FROM stock WHERE id > $1 ORDER BY "
            "id LIMIT 1000 FOR UPDATE SKIP LOCKED)) RETURNING id, row_to_json(stock)",
            last_id);
        require(PQntuples(rows) > 0 &&
                    client->published_count + PQntuples(rows) <= client->message_count,
                "find the rows");
        for (int i = 0; i < PQntuples(rows); i++)
            publish_message(client, PQgetvalue(rows, i, 1));
        snprintf(last_id, sizeof last_id, "%s", PQgetvalue(rows, PQntuples(rows) - 1, 0));
        PQclear(rows);
        await_confirms(client, 0);
        PQclear(run_query(database, "COMMIT", NULL));
    }
}

/* If @p database is not null, inserts each batch before acknowledging the batch. */
static void run_consumer(const broker_client *client, PGconn *database)
{
    static char rows[BATCH_SIZE * 512];
    size_t size = 0;
    amqp_basic_qos(client->broker, CHANNEL, 0, PREFETCH, false);
    amqp_basic_consume(client->broker, CHANNEL, client->queue, amqp_empty_bytes, false, false,
                       false, amqp_empty_table);
    require_reply(client, "consume");
    for (long received_count = 1; received_count <= client->message_count; received_count++) {
        amqp_envelope_t envelope;
        amqp_maybe_release_buffers(client->broker);
        require(amqp_consume_message(client->broker, &envelope, NULL, 0).reply_type ==
                    AMQP_RESPONSE_NORMAL,
                "get a message");
        const amqp_bytes_t body = envelope.message.body;
        const uint64_t tag = envelope.delivery_tag;
        require(size + body.len + 3 < sizeof rows, "hold a batch");
        rows[size] = size == 0 ? '[' : ',';
        memcpy(rows + size + 1, body.bytes, body.len);
        size += 1 + body.len;
        amqp_destroy_envelope(&envelope);
        if (received_count % BATCH_SIZE != 0 && received_count < client->message_count)
            continue;
        memcpy(rows + size, "]", 2);
        size = 0;
        if (database)
            PQclear(run_query(
                database,
                "INSERT INTO stock_in SELECT * FROM json_populate_recordset(NULL::stock_in, $1)",
                rows));
        require(amqp_basic_ack(client->broker, CHANNEL, tag, true) == AMQP_STATUS_OK,
                "acknowledge");
    }
}

int main(int argc, char **argv)
{
    require(argc == 5, "understand the arguments");
    broker_client client = {
        amqp_new_connection(), amqp_cstring_bytes(argv[3]), strtol(argv[4], NULL, 10), 0, 1, NULL};
    const bool has_table = strcmp(argv[1], "offer") == 0 || strcmp(argv[1], "take") == 0;
    PGconn *database = has_table ? PQconnectdb("") : NULL;
    require((client.confirmed = calloc((size_t)client.message_count + 2, sizeof(bool))) != NULL,
            "allocate");
    require(amqp_socket_open(amqp_tcp_socket_new(client.broker), "127.0.0.1",
                             (int)strtol(argv[2], NULL, 10)) == AMQP_STATUS_OK,
            "connect");
    require(amqp_login(client.broker, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN,
                       "guest", "guest")
                    .reply_type == AMQP_RESPONSE_NORMAL,
            "log in");
    amqp_channel_open(client.broker, CHANNEL);
    require_reply(&client, "open a channel");
    if (strcmp(argv[1], "publish") == 0)
        run_publisher(&client);
    else if (strcmp(argv[1], "offer") == 0)
        run_offer_loop(&client, database);
    else
        run_consumer(&client, database);
    amqp_channel_close(client.broker, CHANNEL, AMQP_REPLY_SUCCESS);
    amqp_connection_close(client.broker, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(client.broker);
    PQfinish(database);
    free(client.confirmed);
    return 0;
}
