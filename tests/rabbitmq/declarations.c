/* Queues that another client declared, and users with restricted permissions. */
#include "rabbitmq/suite.h"

#define DISCARD_ERROR "can discard messages"

typedef struct queue_case {
    unsigned flags;
    const char *arguments;
    const char *expected_reason;
} queue_case;

TEST(a_queue_that_can_discard_messages_is_refused)
{
    static const queue_case cases[] = {
        {0, "x-max-length=10", "x-max-length set to 10"},
        {0, "x-queue-type=quorum x-max-length=10", "x-max-length set to 10"},
        {0, "x-max-length-bytes=100 x-overflow=drop-head", "x-max-length-bytes set to 100"},
        {0, "x-queue-type=quorum x-max-length=10 x-overflow=reject-publish-dlx", "x-max-length"},
        {0, "x-message-ttl=60000 x-single-active-consumer=true", "x-message-ttl set to 60000"},
        {0, "x-message-ttl=60000 x-dead-letter-exchange=missing", "exchange does not exist"},
        {0, "x-expires=600000", "x-expires set to 600000"},
        {0, "x-queue-type=stream x-max-age=1D", "x-max-age set to 1D"},
        {BROKER_TRANSIENT, "", "not durable"},
        {BROKER_EXCLUSIVE, "", "the queue is exclusive"},
        {BROKER_AUTO_DELETE, "", "auto-delete"}};
    create_tables();
    fill_source(100);
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_declared_queue(format_string("%zu", i), cases[i].flags, cases[i].arguments);
        expect_error(1, cases[i].expected_reason, "qbridge " OFFER_TO_BROKER);
        assert_contains(get_last_stderr(), "--allow-loss");
    }
    /* With a queue name this long, the broker truncates its reply before the argument's value. */
    use_declared_queue(format_string("%0200d", 0), 0, "x-max-length=10");
    expect_error(1, "x-max-length set to an unknown value", "qbridge " OFFER_TO_BROKER);
    expect_sql("100", "SELECT count(*) FROM src");
}

TEST(a_queue_that_keeps_its_messages_is_accepted)
{
    static const char *const cases[] = {
        "",
        "x-queue-type=classic x-max-priority=5",
        "x-queue-type=quorum",
        "x-queue-type=quorum x-delivery-limit=5 x-single-active-consumer=true",
        "x-queue-type=stream",
        "x-max-length=10 x-overflow=reject-publish",
        "x-message-ttl=60000 x-dead-letter-exchange=amq.direct x-dead-letter-routing-key=late",
        "x-queue-type=quorum x-max-length=10 x-dead-letter-exchange="};
    create_tables();
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_declared_queue(format_string("%zu", i), 0, cases[i]);
        fill_source(3);
        expect_output("moved 3 rows", "qbridge " OFFER_TO_BROKER);
        assert_string_equal(get_last_stderr(), "");
    }
}

TEST(each_sending_command_needs_and_accepts_allow_loss)
{
    static const char *const commands[] = {
        OFFER_TO_BROKER, "sync --db \"$DB\" --table synced --to $Q", "move --from q --to $Q",
        "queue requeue --to $Q", "send $Q sent"};
    create_tables();
    fill_source(1);
    run_sql("CREATE TABLE synced (id integer PRIMARY KEY); INSERT INTO synced VALUES (1)");
    expect_exit(5, "$UNSANITIZED send q moved && $UNSANITIZED send $Q-missing requeued");
    for (size_t i = 0; i < QB_COUNT(commands); i++) {
        const char *queue = use_declared_queue(format_string("%zu", i), 0, "x-max-length=10");
        expect_error(1, DISCARD_ERROR, "qbridge %s", commands[i]);
        if (i + 1 < QB_COUNT(commands))
            expect_error(1, DISCARD_ERROR, "qbridge %s --dry-run", commands[i]);
        expect_ready(queue, 0);
        expect_ok("qbridge %s --allow-loss", commands[i]);
        assert_true(get_queue_depth("$Q") > 0);
    }
}

TEST(messages_queued_during_an_outage_wait_for_allow_loss)
{
    const char *queue = use_declared_queue("capped", 0, "x-max-length=10");
    const char *address = format_string("%s-capped", start_queue_proxy("link"));
    expect_ok("touch link.cut && qbridge send %s first && rm link.cut", address);
    expect_error(1, DISCARD_ERROR, FORWARD);
    expect_ok("qbridge queue list | grep '" DISCARD_ERROR "'");
    expect_ready(queue, 0);
    expect_ok(FORWARD " --allow-loss");
    expect_ready(queue, 1);
    /* The node has stored --allow-loss for its other forwarders. */
    expect_ok("touch link.cut && qbridge send %s second && rm link.cut", address);
    expect_ok(FORWARD);
    expect_ready(queue, 2);
}

TEST(reading_a_stream_or_an_auto_delete_queue_is_refused)
{
    static const char *const commands[] = {TAKE_FROM_BROKER, TAKE_FROM_BROKER " --follow",
                                           "receive $Q --all", "process $Q --follow -- true"};
    static const queue_case cases[] = {{0, "x-queue-type=stream", "the queue is a stream"},
                                       {BROKER_AUTO_DELETE, "", "the queue is auto-delete"}};
    const char *queue = nullptr;
    create_tables();
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        queue = use_declared_queue(format_string("%zu", i), cases[i].flags, cases[i].arguments);
        broker_publish(queue, "{\"id\":1}", nullptr);
        for (size_t j = 0; j < QB_COUNT(commands); j++)
            expect_error(1, cases[i].expected_reason, "scaled-timeout 20 qbridge %s", commands[j]);
    }
    expect_ready(queue, 1);
}

TEST(a_user_without_the_configure_permission_can_send_and_take)
{
    const char *stream = format_string("%s-stream", broker_get_queue_name());
    broker_declare_queue(stream, 0, "x-queue-type=stream");
    expect_ok("$RABBITMQ ctl $BROKER_DIR eval '"
              "rabbit_auth_backend_internal:add_user(<<\"worker\">>, <<\"%s\">>, <<\"test\">>), "
              "rabbit_auth_backend_internal:set_permissions(<<\"worker\">>, <<\"/\">>, <<\"^$\">>, "
              "<<\".*\">>, <<\"^%s(-stream)?$\">>, <<\"test\">>).'",
              BROKER_PASSWORD, broker_get_queue_name());
    broker_declare_quorum_queue("unreadable", nullptr, 0);
    setenv("BROKER",
           format_string("amqp://worker:" BROKER_PASSWORD "@127.0.0.1:%d", broker_get_port()), 1);
    setenv("Q", format_string("%s?queue=%s", getenv("BROKER"), broker_get_queue_name()), 1);
    create_tables();
    fill_source(3);
    expect_output("moved 3 rows", "qbridge " OFFER_TO_BROKER);
    expect_output("moved 3 messages", "qbridge " TAKE_FROM_BROKER);
    expect_error(1, "the queue is a stream", "scaled-timeout 20 qbridge receive $Q-stream");
    expect_error(1, "user \"worker\" lacks the read permission",
                 "qbridge receive \"$BROKER?queue=unreadable\"");
    /* RabbitMQ 4.2.6 and 4.3.0 return the same error for a passive declaration. */
    expect_error(1, "user \"worker\" lacks the configure permission",
                 "qbridge queue create $Q-new");
    assert_contains(get_last_stderr(), "rabbitmqctl set_permissions");
}

int run_declaration_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(a_queue_that_can_discard_messages_is_refused),
        BROKER_TEST(a_queue_that_keeps_its_messages_is_accepted),
        BROKER_TEST(each_sending_command_needs_and_accepts_allow_loss),
        BROKER_TEST(messages_queued_during_an_outage_wait_for_allow_loss),
        BROKER_TEST(reading_a_stream_or_an_auto_delete_queue_is_refused),
        BROKER_TEST(a_user_without_the_configure_permission_can_send_and_take),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
