/* Messages published to and consumed from the broker, and messages that the broker rejects. */
#include "base/wait.h"
#include "rabbitmq/suite.h"

static void assert_bytes(amqp_bytes_t bytes, const char *expected)
{
    assert_string_equal(format_string("%.*s", (int)bytes.len, (const char *)bytes.bytes), expected);
}

TEST(rows_go_through_a_quorum_queue_in_order)
{
    create_tables();
    run_sql("ALTER TABLE dst ADD arrival serial");
    fill_source(30000);
    expect_output("moved 30000 rows", "qbridge " OFFER_TO_BROKER);
    assert_int_equal(get_queue_depth("$Q"), 30000);
    expect_output("moved 12345 messages", "qbridge " TAKE_FROM_BROKER " --limit 12345");
    expect_sql("1|12345", "SELECT min(id), max(id) FROM dst");
    expect_output("moved 17655 messages", "qbridge " TAKE_FROM_BROKER " --commit xa");
    expect_sql("30000|30000", COUNT_ROWS_SQL);
    expect_sql("0",
               "SELECT count(*) FROM (SELECT id, row_number() OVER (ORDER BY arrival) AS n FROM "
               "dst) t WHERE id <> n");
    expect_ready(broker_get_queue_name(), 0);
    expect_all_resolved();
    expect_ok("qbridge queue create $Q");
    expect_error(1, "already exists with different settings",
                 "qbridge queue create $Q --max-bytes 1M");
    expect_ok("$RABBITMQ ctl $BROKER_DIR list_queues name type | grep -P '^%s\\tquorum'",
              broker_get_queue_name());
}

TEST(amqp_tools_and_qbridge_interoperate)
{
    create_tables();
    offer_items(1);
    expect_output("{\"id\":1,\"note\":\"item 1\"}", "amqp-get -u $BROKER -q %s",
                  broker_get_queue_name());
    /* These messages have no id, so they are not deduplicated. */
    for (int i = 0; i < 2; i++)
        expect_ok("amqp-publish -u $BROKER -p -r %s -C application/json -b "
                  "'{\"id\":7,\"note\":\"twice\"}'",
                  broker_get_queue_name());
    expect_ready(broker_get_queue_name(), 2);
    expect_output("moved 2 messages", "qbridge " TAKE_FROM_BROKER);
    expect_sql("7|twice\n7|twice", "SELECT * FROM dst");
    expect_ok("head -c 280000 /dev/urandom >body && qbridge send $Q <body && amqp-get -u $BROKER "
              "-q %s | cmp - body",
              broker_get_queue_name());
    expect_ok("amqp-publish -u $BROKER -r %s <body && qbridge receive $Q --wait 10s --json | jq -r "
              ".body_base64 | base64 -d | cmp - body",
              broker_get_queue_name());
}

TEST(properties_are_published_as_amqp_properties)
{
    const char *id =
        capture_output("qbridge send $Q hello --subject toys.tin --content-type text/plain "
                       "--correlation-id c1 --priority 6 --ttl 1h --no-dead-letter "
                       "--header shop=Tokyo --header amqp-reply-to=answers --json | jq -r .id");
    amqp_message_t message = broker_get_message(broker_get_queue_name());
    const amqp_basic_properties_t *actual = &message.properties;
    assert_bytes(message.body, "hello");
    assert_bytes(actual->message_id, id);
    assert_bytes(actual->type, "toys.tin");
    assert_bytes(actual->content_type, "text/plain");
    assert_bytes(actual->correlation_id, "c1");
    assert_bytes(actual->reply_to, "answers");
    assert_int_equal(actual->priority, 6);
    assert_int_equal(actual->delivery_mode, 2);
    assert_in_range(actual->timestamp, qb_realtime_ms() / 1000 - 60, qb_realtime_ms() / 1000);
    assert_in_range(strtol(format_string("%.*s", (int)actual->expiration.len,
                                         (const char *)actual->expiration.bytes),
                           nullptr, 10),
                    3500000, 3600000);
    assert_bytes(actual->headers.entries[0].key, "shop");
    assert_bytes(actual->headers.entries[0].value.value.bytes, "Tokyo");
    amqp_destroy_message(&message);
}

TEST(properties_are_read_from_amqp_properties)
{
    amqp_field_value_t list[] = {
        {.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = true},
        {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = amqp_cstring_bytes("a")},
        {.kind = AMQP_FIELD_KIND_F64, .value.f64 = 1.5}};
    amqp_table_entry_t headers[] = {
        {amqp_cstring_bytes("count"), {.kind = AMQP_FIELD_KIND_I32, .value.i32 = -5}},
        {amqp_cstring_bytes("list"), {.kind = AMQP_FIELD_KIND_ARRAY, .value.array = {3, list}}},
        {amqp_cstring_bytes("raw"),
         {.kind = AMQP_FIELD_KIND_BYTES, .value.bytes = amqp_cstring_bytes("\xff\xfe")}}};
    const amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TYPE_FLAG | AMQP_BASIC_PRIORITY_FLAG |
                  AMQP_BASIC_TIMESTAMP_FLAG | AMQP_BASIC_HEADERS_FLAG |
                  AMQP_BASIC_CORRELATION_ID_FLAG,
        .message_id = amqp_cstring_bytes("order-1"),
        .type = amqp_cstring_bytes("orders.new"),
        .correlation_id = amqp_cstring_bytes("c1"),
        .priority = 200,
        .timestamp = 1767225600,
        .headers = {3, headers}};
    /* The second message is a duplicate. The third has the same id but another body. */
    broker_publish(broker_get_queue_name(), "one", &properties);
    broker_publish(broker_get_queue_name(), "one", &properties);
    broker_publish(broker_get_queue_name(), "two", &properties);
    expect_output("moved 2 messages, 1 repeat ignored", "qbridge move --from $Q --to q");
    expect_output("one\ntwo", "qbridge peek q");
    expect_output(
        "[\"orders.new\",\"c1\",7,\"2026-01-01T00:00:00.000Z\",{\"amqp-message-id\":\"order-1\","
        "\"count\":\"-5\",\"list\":\"[true,\\\"a\\\",1.5]\",\"raw\":\"//4=\"}]",
        "qbridge peek q --limit 1 --json | jq -cS '[.subject, .correlation_id, .priority, "
        ".sent_at, .headers]'");
}

TEST(an_exchange_routes_by_subject_and_fan_out_is_not_deduplicated)
{
    const char *second = format_string("%s-second", broker_get_queue_name());
    create_tables();
    broker_declare_quorum_queue(second, nullptr, 0);
    broker_bind_queue(broker_get_queue_name(), "amq.topic", "fan.*");
    broker_bind_queue(second, "amq.topic", "fan.2");
    fill_source(3);
    expect_ok("qbridge offer --db \"$DB\" --table src --all --subject 'fan.{id}' --to "
              "\"$BROKER?exchange=amq.topic\"");
    expect_output("fan.1", "qbridge receive $Q --json | jq -r .subject");
    expect_ok("qbridge " TAKE_FROM_BROKER
              " && qbridge take --from \"$BROKER?queue=%s\" --db \"$DB\" --table dst",
              second);
    expect_sql("2\n2\n3", "SELECT id FROM dst ORDER BY id");
}

TEST(messages_that_the_broker_cannot_accept_are_dead_lettered_at_the_sender)
{
    expect_error(5, "unroutable", "qbridge send \"$BROKER?exchange=amq.direct\" lost --subject %s",
                 broker_get_queue_name());
    expect_error(5, "unroutable", "qbridge send $Q-missing nowhere");
    expect_error(5, "255 bytes", "qbridge send $Q long --subject \"$(printf %%0300d 0)\"");
    expect_error(5, "header CC", "qbridge send $Q copied --header CC=other");
    expect_error(5, "over the broker's limit of 300000 bytes",
                 "(seq 50; printf '%%0300001d\\n' 0; seq 51 100) | qbridge send $Q --lines");
    expect_output("lost\nnowhere\nlong\ncopied\n0000000", "qbridge peek dead-xact | cut -c -7");
    expect_ready(broker_get_queue_name(), 100);
    expect_ok("qbridge receive $Q --all | cmp - <(seq 100)");

    broker_bind_queue(broker_get_queue_name(), "amq.direct", broker_get_queue_name());
    expect_ok("qbridge queue requeue \"$BROKER?exchange=amq.direct\" && " FORWARD);
    expect_output("lost", "qbridge receive $Q");
}

TEST(an_incorrect_address_moves_nothing)
{
    create_tables();
    fill_source(3);
    expect_error(1, "no queue", "qbridge " OFFER_TO_BROKER "-missing");
    expect_error(1, "no exchange",
                 "qbridge offer --db \"$DB\" --table src --all --to \"$BROKER?exchange=none\"");
    expect_error(1, "ACCESS_REFUSED", "Q=${Q/Word/Wrong}; qbridge " OFFER_TO_BROKER);
    expect_error(1, "vhost", "Q=${Q/\\?/\\/none?}; qbridge " OFFER_TO_BROKER);
    expect_error(1, "no queue", "qbridge take --from $Q-missing --db \"$DB\" --table dst --follow");
    expect_sql("3", "SELECT count(*) FROM src");
    expect_error(0, "no exchange", "qbridge send \"$BROKER?exchange=none\" held");
    assert_int_equal(get_queue_depth("\"outgoing:$BROKER?exchange=none\""), 1);
}

TEST(a_full_queue_leaves_the_remaining_messages_at_the_sender)
{
    setenv("Q", format_string("%s-small", getenv("Q")), 1);
    expect_ok("qbridge queue create $Q --max-bytes 2000");
    expect_error(0, "the broker refuses the messages", "seq 10001 30000 | qbridge send $Q --lines");
    const long pending_count = get_queue_depth("outgoing:$Q");
    assert_in_range(pending_count, 1, 19999);
    /* Confirmed messages have left the outgoing queue, and are not sent again. */
    expect_ready(format_string("%s-small", broker_get_queue_name()), 20000 - (int)pending_count);
    expect_ok("qbridge queue show outgoing:$Q | grep 'trouble.*full'");
    const pid_t consumer = start_shell("exec qbridge move --from $Q --to q --follow");
    wait_until(FORWARD);
    wait_until("$UNSANITIZED queue show q | grep 'depth: *20000'");
    expect_prompt_stop(consumer);
    expect_ok("qbridge peek q | sort | cmp - <(seq 10001 30000) && ! grep repeat jobs.log");
    assert_int_equal(get_queue_depth("dead-xact"), 0);
}

TEST(changes_keep_their_order_through_a_queue_that_keeps_filling)
{
    setenv("Q", format_string("%s-small", getenv("Q")), 1);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, v integer); CREATE TABLE r (LIKE t INCLUDING "
            "ALL)");
    expect_ok(
        "qbridge queue create $Q --max-bytes 20000 && qbridge sync --db $DB --table t --to $Q");
    run_sql("DO $$ BEGIN FOR i IN 1..1500 LOOP INSERT INTO t VALUES (i, 0); UPDATE t SET v = v + 1 "
            "WHERE id IN (i - 30, i - 100);"
            " UPDATE t SET id = -id WHERE id = i - 200 AND i %% 50 = 0; END LOOP; END $$");
    pid_t jobs[2] = {start_shell("exec qbridge sync --db $DB --table t --to $Q --follow")};
    /* Start the consumer late, or the queue might never fill. */
    wait_until("grep 'the broker refuses the messages' jobs.log");
    jobs[1] =
        start_shell("exec qbridge take --from $Q --apply --db $DB --table r --batch 20 --follow");
    wait_until("[ $($SQL <<<'SELECT count(*) FROM ((TABLE t EXCEPT TABLE r) UNION ALL (TABLE r "
               "EXCEPT TABLE t)) wrong') = 0 ]");
    for (size_t i = 0; i < QB_COUNT(jobs); i++)
        expect_prompt_stop(jobs[i]);
}

TEST(a_change_that_cannot_be_delivered_is_not_skipped)
{
    setenv("TOPIC", format_string("%s?exchange=amq.topic", getenv("BROKER")), 1);
    run_sql("CREATE TABLE unbound (id integer PRIMARY KEY, v text); INSERT INTO unbound VALUES (1, "
            "'a')");
    expect_error(0, "no queue for a change", "qbridge sync --db $DB --table unbound --to $TOPIC");
    broker_bind_queue(broker_get_queue_name(), "amq.topic", "unbound");
    run_sql("UPDATE unbound SET v = 'b'; INSERT INTO unbound VALUES (2, repeat('x', %d)); UPDATE "
            "unbound SET v = 'c' WHERE id = 1",
            BROKER_MAX_BODY_BYTES);
    expect_error(0, "cannot be sent, and cannot be skipped",
                 "qbridge sync --db $DB --table unbound --to $TOPIC");
    expect_output("a\nb", "qbridge receive $Q --all | jq -r .after.v");
    assert_int_equal(get_queue_depth("dead-xact"), 0);
}

TEST(a_message_that_expires_on_the_broker_is_dead_lettered_by_its_consumer)
{
    create_tables();
    expect_ok("seq -f '{\"id\":%%g}' 40 | $UNSANITIZED send $Q --lines --ttl 1s && sleep 1");
    expect_ok("qbridge receive $Q --limit 1; [[ $? == [35] ]]");
    assert_string_equal(get_last_stdout(), "");
    expect_exit(5, "qbridge take --from $Q --db $DB --table dst --limit 30");
    expect_exit(5, "qbridge process $Q -- true");
    expect_output("40", "$UNSANITIZED peek dead-xact --json | grep -c 'its time to live ran out'");
}

TEST(the_wrong_table_dead_letters_nothing)
{
    create_tables();
    run_sql("CREATE TABLE other (colour text)");
    offer_items(100);
    expect_error(1, "no message in the queue fits",
                 "qbridge take --from $Q --db \"$DB\" --table other");
    assert_int_equal(get_queue_depth("dead-xact"), 0);
    expect_ready(broker_get_queue_name(), 100);
    /* The messages that the job received are requeued in their original order. */
    expect_ok("qbridge receive $Q --all | jq .id | cmp - <(seq 100)");
}

TEST(large_messages_and_a_lost_connection_leave_each_row_once)
{
    const int port = start_fault_proxy("link", broker_get_port());
    run_sql(
        "CREATE TABLE src AS SELECT n AS id, repeat('x', 250000) AS note FROM generate_series(1, "
        "300) n;"
        "ALTER TABLE src ADD PRIMARY KEY (id); CREATE TABLE dst (id integer, note text)");
    setenv("Q",
           format_string("amqp://bridge:" BROKER_PASSWORD "@127.0.0.1:%d,127.0.0.1:%d?queue=%s",
                         port, broker_get_port(), broker_get_queue_name()),
           1);
    expect_ok("qbridge " OFFER_TO_BROKER);
    /* The acknowledgement of the second batch is lost, and the job fails over to the other host. */
    expect_ok("FAULT_AT=unacknowledged:2 FAULT_DO='touch link.cut; sleep 0.1' "
              "qbridge-faulty " TAKE_FROM_BROKER " | grep 'moved 300 messages, .* repeat'");
    expect_sql("300|300", COUNT_ROWS_SQL);
}

TEST(a_table_is_replicated_through_the_broker)
{
    run_sql("CREATE TABLE src (id integer PRIMARY KEY, note text); CREATE TABLE copy (LIKE src "
            "INCLUDING ALL);"
            "INSERT INTO src SELECT n, 'first' FROM generate_series(1, 100) n");
    const char *sync = "qbridge sync --db \"$DB\" --table src --to $Q";
    const char *apply = "take --from $Q --db \"$DB\" --table copy --apply";
    expect_ok("%s", sync);
    run_sql("UPDATE src SET note = 'second' WHERE id < 50; DELETE FROM src WHERE id > 90");
    expect_ok("%s", sync);
    expect_exit(KILLED, "FAULT_AT=unacknowledged:1 qbridge-faulty %s --batch 20", apply);
    expect_ok("qbridge %s | grep '20 repeats'", apply);
    expect_sql(run_sql("SELECT * FROM src ORDER BY id"), "SELECT * FROM copy ORDER BY id");

    expect_ok("qbridge send $Q "
              "'{\"op\":\"d\",\"key\":{\"id\":1},\"source\":{\"sequence\":1,\"ends_transaction\":"
              "false}}'");
    expect_error(1, "a broker's queue cannot keep together", "qbridge %s", apply);
    run_sql("DELETE FROM qbridge_binding");
    expect_output("moved 1 change", "qbridge %s --allow-loss", apply);

    start_shell("exec qbridge move --from $Q --to q --follow");
    expect_ok("qbridge send $Q other");
    wait_until("$UNSANITIZED peek q | grep other");
    expect_error(1, "another consumer", "qbridge %s --retry-for 0", apply);
}

int run_message_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(rows_go_through_a_quorum_queue_in_order),
        BROKER_TEST(amqp_tools_and_qbridge_interoperate),
        BROKER_TEST(properties_are_published_as_amqp_properties),
        BROKER_TEST(properties_are_read_from_amqp_properties),
        BROKER_TEST(an_exchange_routes_by_subject_and_fan_out_is_not_deduplicated),
        BROKER_TEST(messages_that_the_broker_cannot_accept_are_dead_lettered_at_the_sender),
        BROKER_TEST(an_incorrect_address_moves_nothing),
        BROKER_TEST(a_full_queue_leaves_the_remaining_messages_at_the_sender),
        BROKER_TEST(changes_keep_their_order_through_a_queue_that_keeps_filling),
        BROKER_TEST(a_change_that_cannot_be_delivered_is_not_skipped),
        BROKER_TEST(a_message_that_expires_on_the_broker_is_dead_lettered_by_its_consumer),
        BROKER_TEST(the_wrong_table_dead_letters_nothing),
        BROKER_TEST(large_messages_and_a_lost_connection_leave_each_row_once),
        BROKER_TEST(a_table_is_replicated_through_the_broker),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
