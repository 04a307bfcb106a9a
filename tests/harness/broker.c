#include "harness/broker.h"

#include "base/wait.h"
#include "harness/cases.h"
#include "harness/fixture.h"

#include <amqp_tcp_socket.h>
#include <stdio.h>
#include <unistd.h>

#define SETTINGS "default_user=bridge default_pass=" BROKER_PASSWORD

static char broker_directory[FIXTURE_PATH_SIZE];
static pid_t owner_pid; /* Makes queue names unique among the programs that reuse the broker. */
static int port;
static int cluster_size;
static unsigned queue_count;
static amqp_connection_state_t exclusive_owner;

static int parse_number(const char *output)
{
    return (int)strtol(output, nullptr, 10);
}

static void lock_broker_directory(const char *prefix)
{
    lock_server_directory(prefix, broker_directory);
    setenv("RABBITMQ", format_string("%s/scripts/rabbitmq", getenv("SOURCE")), 1);
    setenv("BROKER_DIR", broker_directory, 1);
}

/* A case that fails may leave the broker stopped or reconfigured, so the next program reuses the
 * broker only if the file "reusable" exists. */
static void release_broker(void)
{
    if (getpid() == owner_pid && !has_failed_case())
        run_shell("touch \"$BROKER_DIR/reusable\"");
}

static void acquire_broker(void)
{
    lock_broker_directory("rabbitmq");
    setenv("BROKER_CERT", format_string("%s.pem", broker_directory), 1);
    if (unlink(format_string("%s/reusable", broker_directory)) != 0)
        expect_ok("\"$SOURCE/tests/harness/create-broker\" \"$BROKER_DIR\" " SETTINGS
                  " max_message_size=%d",
                  BROKER_MAX_BODY_BYTES);
    port = parse_number(read_text_file(format_string("%s/port", broker_directory)));
    owner_pid = getpid();
    atexit(release_broker);
}

const char *broker_get_queue_name(void)
{
    return format_string("Test%d_%u", owner_pid, queue_count);
}

int broker_get_port(void)
{
    return port;
}

int broker_get_tls_port(void)
{
    return parse_number(capture_output("cat \"$BROKER_DIR/extra-port\""));
}

static void use_new_queue(const char *hosts)
{
    queue_count++;
    setenv("BROKER", format_string("amqp://bridge:" BROKER_PASSWORD "@%s", hosts), 1);
    setenv("Q", format_string("%s?queue=%s", getenv("BROKER"), broker_get_queue_name()), 1);
    setenv("HOME", format_string("%s/test%u", get_scratch_root(), get_case_number()),
           1); /* Ignore the user's password file. */
}

int setup_broker(void **state)
{
    setup_postgres(state);
    if (port == 0)
        acquire_broker();
    use_new_queue(format_string("127.0.0.1:%d", port));
    expect_ok("$UNSANITIZED queue create $Q");
    return 0;
}

void start_cluster(int count)
{
    const char *hosts = "";
    if (cluster_size == 0)
        lock_broker_directory("rabbitmq-cluster");
    while (cluster_size < count) {
        const int node = cluster_size++;
        hosts = format_string(
            "%s%s127.0.0.1:%s", hosts, node > 0 ? "," : "",
            node == 0 ? capture_output("$RABBITMQ create \"$BROKER_DIR\"0 " SETTINGS)
                      : capture_output("$RABBITMQ join \"$BROKER_DIR\"%d \"$BROKER_DIR\"0", node));
    }
    use_new_queue(hosts);
}

static void check_reply(amqp_connection_state_t client)
{
    assert_int_equal(amqp_get_rpc_reply(client).reply_type, AMQP_RESPONSE_NORMAL);
}

static amqp_connection_state_t open_client(void)
{
    amqp_connection_state_t client = amqp_new_connection();
    assert_int_equal(amqp_socket_open(amqp_tcp_socket_new(client), "127.0.0.1", port),
                     AMQP_STATUS_OK);
    assert_int_equal(amqp_login(client, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN,
                                "bridge", BROKER_PASSWORD)
                         .reply_type,
                     AMQP_RESPONSE_NORMAL);
    amqp_channel_open(client, 1);
    check_reply(client);
    return client;
}

static void close_client(amqp_connection_state_t client)
{
    check_reply(client);
    amqp_channel_close(client, 1, AMQP_REPLY_SUCCESS);
    amqp_connection_close(client, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(client);
}

static amqp_field_value_t parse_argument_value(const char *value)
{
    int64_t number = 0;
    if (qb_span_to_int(qb_span_from_text(value), &number))
        return (amqp_field_value_t){.kind = AMQP_FIELD_KIND_I32, .value.i32 = (int32_t)number};
    if (strcmp(value, "true") == 0)
        return (amqp_field_value_t){.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = true};
    return (amqp_field_value_t){.kind = AMQP_FIELD_KIND_UTF8,
                                .value.bytes = amqp_cstring_bytes(value)};
}

void broker_declare_queue(const char *queue, unsigned flags, const char *arguments)
{
    amqp_table_entry_t entries[8];
    size_t count = 0;
    for (qb_span remaining = qb_span_from_text(arguments); remaining.size > 0; count++) {
        qb_span value = qb_span_split(&remaining, ' ');
        const qb_span name = qb_span_split(&value, '=');
        assert_true(count < QB_COUNT(entries));
        entries[count] = (amqp_table_entry_t){
            amqp_cstring_bytes(format_string("%.*s", (int)name.size, name.data)),
            parse_argument_value(format_string("%.*s", (int)value.size, value.data))};
    }
    amqp_connection_state_t client = open_client();
    amqp_queue_declare(client, 1, amqp_cstring_bytes(queue), false, !(flags & BROKER_TRANSIENT),
                       (flags & BROKER_EXCLUSIVE) != 0, (flags & BROKER_AUTO_DELETE) != 0,
                       (amqp_table_t){(int)count, entries});
    if (!(flags & BROKER_EXCLUSIVE)) {
        close_client(client);
        return;
    }
    check_reply(client);
    if (exclusive_owner)
        close_client(exclusive_owner);
    exclusive_owner = client;
}

void broker_declare_quorum_queue(const char *queue, const char *argument, int value)
{
    broker_declare_queue(queue, 0,
                         argument ? format_string("x-queue-type=quorum %s=%d", argument, value)
                                  : "x-queue-type=quorum");
}

bool broker_is_version_4(void)
{
    get_scratch_root(); /* Prepares the shell's environment, if no case has started yet. */
    return parse_number(capture_output("\"$SOURCE/scripts/rabbitmq\" version")) >= 4;
}

void broker_bind_queue(const char *queue, const char *exchange, const char *pattern)
{
    amqp_connection_state_t client = open_client();
    amqp_queue_bind(client, 1, amqp_cstring_bytes(queue), amqp_cstring_bytes(exchange),
                    amqp_cstring_bytes(pattern), amqp_empty_table);
    close_client(client);
}

void broker_publish(const char *queue, const char *body, const amqp_basic_properties_t *properties)
{
    amqp_connection_state_t client = open_client();
    amqp_method_t confirm;
    amqp_confirm_select(client, 1);
    assert_int_equal(amqp_basic_publish(client, 1, amqp_empty_bytes, amqp_cstring_bytes(queue),
                                        true, false, properties, amqp_cstring_bytes(body)),
                     AMQP_STATUS_OK);
    assert_int_equal(amqp_simple_wait_method(client, 1, AMQP_BASIC_ACK_METHOD, &confirm),
                     AMQP_STATUS_OK);
    close_client(client);
}

amqp_message_t broker_get_message(const char *queue)
{
    amqp_connection_state_t client = open_client();
    amqp_message_t message;
    assert_int_equal(amqp_basic_get(client, 1, amqp_cstring_bytes(queue), true).reply.id,
                     AMQP_BASIC_GET_OK_METHOD);
    assert_int_equal(amqp_read_message(client, 1, &message, 0).reply_type, AMQP_RESPONSE_NORMAL);
    close_client(client);
    return message;
}

void expect_ready(const char *queue, int count)
{
    amqp_connection_state_t client = open_client();
    amqp_queue_declare_ok_t queue_state = {0};
    for (const int64_t deadline = qb_monotonic_ms() + scale_timeout(10000);
         qb_monotonic_ms() < deadline; qb_sleep(10, nullptr)) {
        const amqp_queue_declare_ok_t *reply = amqp_queue_declare(
            client, 1, amqp_cstring_bytes(queue), true, false, false, false, amqp_empty_table);
        check_reply(client);
        queue_state = *reply;
        if (queue_state.consumer_count == 0 && queue_state.message_count == (uint32_t)count)
            break;
    }
    close_client(client);
    assert_int_equal(queue_state.consumer_count, 0);
    assert_int_equal(queue_state.message_count, count);
}
